from dataclasses import replace

import numpy as np
import pytest
import torch

from eegloom.core.errors import EegloomError
from eegloom.corpus.provenance import find_recordings
from eegloom.encoder.batches import MaskedWindows
from eegloom.encoder.network import Encoder
from eegloom.encoder.pretrain import EncoderPretraining, new_encoder, pretrain_encoder
from eegloom.training.loop import Job
from eegloom.training.task import Hook
from tests.support import corpora_of, tiny_settings
from tests.training.toy import same_weights


def encoder_settings(*assignments):
    return tiny_settings("encoder.steps=6", *(f"encoder.{each}" for each in assignments)).encoder


@pytest.fixture
def pretrained(corpora, model, tmp_path):
    def pretrain(*assignments, on=corpora, folder="work", hooks=(), earlier=None):
        runtime = tiny_settings("runtime.checkpoint_every_s=0" if hooks else "seed=0").runtime
        job, settings = Job(tmp_path / folder, 0, runtime, hooks), encoder_settings(*assignments)
        splits = on["train"], on["validation"]
        return pretrain_encoder(*splits, model.tokenizer, settings, job, earlier)

    return pretrain


def test_it_learns_to_predict_hidden_tokens_and_spectra_better_than_their_mean(pretrained, corpora):
    assignments = "steps=200", "batch_size=8", "width=32", "token_weight=0.3", "learning_rate=0.01"
    _, state = pretrained(*assignments, on=dict.fromkeys(["train", "validation"], corpora["train"]))
    first, last = state.validation[0], state.validation[-1]
    assert last["spectrum_loss"] < 0.97 < first["spectrum_loss"]
    assert last["token_loss"] < np.log(32) - 0.2 < first["token_loss"]


def test_a_pass_mixes_montages_and_shows_each_window_once(corpora):
    usable = corpora["train"].trainable()
    by_montage = list(usable.montage_windows().values())
    still = usable.subset(np.append(by_montage[0][:2], by_montage[1][:22]))
    still.table["slack"] = 0
    windows = MaskedWindows(still, encoder_settings("batch_size=8"), None)
    signals = [window for index in range(3) for window in windows.draw(index, 0)["signals"]]
    assert len({float(window.abs().max()) for window in signals}) == 24
    counts = [int(window.any(-1).sum()) for window in signals]
    assert len(set(counts)) == 2
    assert min(map(counts.count, counts)) == 2, "the rare montage is not repeated"


def test_a_windows_validation_loss_depends_on_no_other_window(corpora, model):
    encoder = new_encoder(corpora["train"], encoder_settings())

    def losses(size):
        torch.manual_seed(0)
        settings, splits = encoder_settings(f"batch_size={size}"), corpora["train"]
        return EncoderPretraining(
            encoder, model.tokenizer, splits, splits, settings, size
        ).validate()[1]

    with torch.no_grad():
        torch.testing.assert_close(losses(2), losses(7))


def test_a_dense_cap_is_read_a_few_channels_at_a_time(corpora):
    windows = MaskedWindows(corpora["train"], encoder_settings("max_channels=3"), None)
    places = torch.cat([windows.draw(index, 0)["places"] for index in range(10)])
    assert places.shape[1] == 3
    assert len(places.flatten(0, 1).unique(dim=0)) > 10


def test_an_interrupted_run_resumes_to_the_same_weights(pretrained):
    class Crash(Hook):
        def after_step(self, task, state):
            if state.step == 4:
                raise KeyboardInterrupt

    class Note(Hook):
        def after_step(self, task, state):
            steps.append(state.step)

    steps = []
    with pytest.raises(KeyboardInterrupt):
        pretrained(hooks=[Crash()])
    resumed, _ = pretrained(hooks=[Note()])
    assert steps == [4, 5, 6]
    assert same_weights(resumed.state_dict(), pretrained(folder="whole")[0].state_dict())


def test_an_earlier_encoder_trains_on_at_another_rate_and_remembers_its_people(
    pretrained, corpora, cohort, tmp_path
):
    pretrained()[0].save(tmp_path / "earlier")
    earlier = Encoder.load(tmp_path / "earlier")
    other = corpora_of(cohort, tmp_path / "other", {"rate_hz": 100, "low_pass_hz": 40})
    swapped = {"train": other["test"], "validation": other["validation"]}
    later, _ = pretrained("token_weight=0", "width=32", on=swapped, earlier=earlier)
    assert later.config.shape == earlier.config.shape
    assert later.inputs.mean.equal(earlier.inputs.mean)
    assert not later.stem.weight.equal(earlier.stem.weight)
    assert not find_recordings(corpora["test"], earlier.config.provenance.developed_on)
    for split in ("train", "test"):
        found = find_recordings(corpora[split], later.config.provenance.trained_on)
        assert len(found) == len(corpora[split].entries)


def test_mistakes_are_named(corpora, pretrained, tmp_path):
    splits = corpora["train"], corpora["validation"]
    with pytest.raises(EegloomError, match="needs a tokenizer"):
        pretrain_encoder(*splits, None, encoder_settings(), Job(tmp_path))
    with pytest.raises(EegloomError, match="token_weight or spectrum_weight"):
        encoder_settings("token_weight=0", "spectrum_weight=0")
    noisy = replace(splits[0], table=splits[0].table.copy())
    noisy.table["flagged"] = 1
    with pytest.raises(EegloomError, match="No training window is usable"):
        pretrained("windows_per_person=3", on={"train": noisy, "validation": splits[1]})
