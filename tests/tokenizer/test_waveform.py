import mne
import numpy as np
import pytest
import torch

import eegloom
from eegloom import EegloomError
from eegloom.model import Model, Tokens
from eegloom.tokenizer.pretrain import fit_waveform
from eegloom.tokenizer.start import rebuild_tokenizer
from tests.support import cut, noise, run


def with_levels(model, corpora, levels):
    tokenizer = rebuild_tokenizer(model.tokenizer, levels=levels)
    fit_waveform(tokenizer, corpora["train"])
    return Model.bundle(tokenizer)


def error(decoded, true):
    return ((decoded - true) ** 2).sum() / (true**2).sum()


@pytest.fixture(scope="module")
def deep(model, corpora):
    return with_levels(model, corpora, 16)


@pytest.fixture(scope="module")
def unseen(cohort, corpora):
    return cohort / corpora["test"].entries[0].row.path


def test_more_levels_keep_more_of_the_waveform_and_the_first_stays_as_it_was(
    model, corpora, deep, unseen
):
    models = [with_levels(model, corpora, 2), with_levels(model, corpora, 6), deep]
    errors = [
        error(each.decode(each.tokenize(unseen)).microvolts, cut(unseen).microvolts)
        for each in models
    ]
    assert 0.8 > errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.1
    np.testing.assert_array_equal(
        deep.tokenize(unseen).tokens[..., :1], model.tokenize(unseen).tokens
    )


@pytest.mark.parametrize("channels", [["C3"], ["Iz", "E7", "O1", "TP9"]])
def test_any_montage_and_any_number_of_patches_decodes(deep, channels):
    signal = noise(len(channels), 8)
    signal[:, :200] = 0
    tokens = deep.tokenize(signal, rate_hz=200, channels=channels, preprocessed=True)
    true = signal[[channels.index(name) for name in tokens.channels], :600]
    (decoded,) = deep.decode(
        Tokens(tokens.tokens[:1, :, :3], np.zeros(1), tokens.channels)
    ).microvolts
    assert error(decoded, true) < 0.6
    assert not decoded[:, :200].any(), "a flat second stays flat"


@pytest.mark.parametrize("patches", [1, 7, 90])
def test_the_network_takes_any_whole_number_of_patches(deep, patches):
    signals = torch.from_numpy(noise(2, patches) / 100).float()[None]
    with torch.no_grad():
        assert deep.tokenizer.tokenize(signals, torch.tensor([1, 0])).shape == (1, 2, patches, 16)


def test_decode_writes_an_edf_and_spectra_from_three_arrays_alone(deep, unseen, tmp_path):
    deep.tokenizer.save(tmp_path / "tokenizer")
    tokens = eegloom.load(tmp_path / "tokenizer", device="cpu").tokenize(unseen)
    np.savez(
        tmp_path / "t.npz",
        tokens=tokens.tokens[::2],
        start_s=tokens.start_s[::2],
        channels=tokens.channels,
    )
    run(tmp_path, "eegloom", "decode", "t.npz", "--model", "tokenizer", "--out", "a.edf")
    raw = mne.io.read_raw_edf(tmp_path / "a.edf")
    assert error(raw.get_data(units="uV")[:, 1600:], cut(unseen).microvolts[2]) < 0.15
    assert [(a["onset"], a["duration"]) for a in raw.annotations] == [(4, 4)]

    deep.decode(tmp_path / "t.npz").save(tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as saved:
        assert saved["amplitude"].shape == (2, len(saved["channels"]), 4, 200)
        np.testing.assert_allclose(saved["amplitude"].std((1, 2, 3), ddof=1), 1, atol=1e-3)


def test_what_cannot_be_decoded_is_refused(model, deep, unseen, tmp_path):
    tokens = model.tokenize(unseen)
    with pytest.raises(EegloomError, match=r"tokenizer\.levels=8"):
        model.decode(tokens).save(tmp_path / "a.edf")
    with pytest.raises(EegloomError, match="the model that made them"):
        model.decode(deep.tokenize(unseen))
    with pytest.raises(EegloomError, match="from 0 to 31"):
        model.decode(Tokens(tokens.tokens + 32, tokens.start_s, tokens.channels))
    with pytest.raises(EegloomError, match="no embedder"):
        deep.embed(unseen)
    assert not list(tmp_path.iterdir())
