"""Cleaning removes simulated artefacts, spares the rest, and is the same on every way in."""

import mne
import numpy as np
import onnxruntime
import pytest
from pydantic import ValidationError

import eegloom
from eegloom.core.errors import EegloomError
from eegloom.embedder.cleaning import Cleaner
from eegloom.preprocessing.settings import PreprocessSettings
from tests.support import cut, noise, raw_of, write_edf

EEG = ("C3", "C4", "Cz", "F7", "F8", "Fp1", "Fp2", "O1", "O2", "Pz")
GAZE = np.array([0.1, -0.1, 0, 1, -1, 0.4, -0.4, 0.02, -0.02, 0])
BLINK = np.array([0.2, 0.2, 0.2, 0.5, 0.5, 1, 1, 0.05, 0.05, 0.1])
TIME_S = np.arange(400) / 200
SIDES = np.resize([-1, 1], 80)


def brain(seed=0, channels=10):
    return noise(len(SIDES) * channels, 2, seed=seed).reshape(len(SIDES), channels, -1) / 2


def eye_signals(seed=0):
    """Each trial's (horizontal, vertical) EOG: a look to its side, and a blink at any time."""
    blinks_s = np.random.default_rng(seed).uniform(0, 2, (len(SIDES), 1))
    gaze = 80 * SIDES[:, None] * np.sin(np.pi * TIME_S)
    return np.stack([gaze, 150 * np.exp(-(((TIME_S - blinks_s) / 0.12) ** 2))], axis=1)


def with_eyes(seed=0):
    return brain(seed) + np.column_stack([GAZE, BLINK]) @ eye_signals(seed)


def with_eog(seed=0):
    return np.hstack([with_eyes(seed), eye_signals(seed) + brain(seed + 9, 2) / 10])


def fit_cleaner(trials, channels=EEG, **settings):
    cleaner = Cleaner(channels, PreprocessSettings(window_s=2, **settings))
    cleaner.fit([trials.astype(np.float32)])
    return lambda signals: cleaner.for_arrays().apply(signals.astype(np.float32))


def test_the_frontal_electrodes_stand_in_for_eog():
    cleaned = fit_cleaner(with_eyes(), clean=["eyes"])(with_eyes(1))
    left = np.tensordot(SIDES, cleaned, 1) @ np.sin(np.pi * TIME_S) / (len(SIDES) * 200)
    assert np.abs(left).max() < 2  # Of 80 uV.
    posterior = cleaned[:, -3:].ravel(), brain(1)[:, -3:].ravel()
    assert np.corrcoef(*posterior)[0, 1] > 0.9


def test_rhythms_above_the_eyes_band_are_spared():
    beta = np.outer(GAZE, 20 * np.sin(2 * np.pi * 20 * TIME_S))[None]
    cleaned = fit_cleaner(with_eyes(), clean=["eyes"])(beta)
    assert cleaned[..., 75:-75] == pytest.approx(beta[..., 75:-75], abs=0.2)


def test_eog_references_restore_every_electrode_and_are_then_dropped():
    names = (*EEG, "HEOG", "VEOG")
    cleaned = fit_cleaner(with_eog(), names, clean=["eyes"], eye_channels=names[-2:])(with_eog(1))
    assert (cleaned - brain(1)).std() < 0.15 * brain(1).std()


def test_a_cap_far_from_the_eyes_is_left_alone_with_a_warning(caplog):
    cleaned = fit_cleaner(brain(0, 3), EEG[-3:], clean=["eyes"])(brain(1, 3))
    assert cleaned == pytest.approx(brain(1, 3), abs=1e-4)
    assert "No eye movements are removed" in caplog.text


def test_a_burst_is_removed_and_the_rest_of_its_window_stays():
    clean, sound = fit_cleaner(brain(), clean=["bursts"]), brain(1)
    burst = 600 * np.sin(2 * np.pi * 25 * TIME_S) * np.exp(-(((TIME_S - 1.5) / 0.1) ** 2))
    cleaned = clean(sound + np.outer(GAZE, burst))
    assert (cleaned - sound).std() < 0.1 * np.outer(GAZE, burst).std()
    assert (cleaned - sound)[..., :150].std() < 0.02 * sound.std()
    assert (clean(sound) - sound).std() < 0.02 * sound.std()


def test_bursts_of_emg_that_the_model_reads_stay():
    clean = fit_cleaner(brain(), (*EEG[:-1], "EMG"), clean=["bursts"], extra_channels=["EMG"])
    tense = brain(1) * np.array([1] * 9 + [100])[:, None]
    assert clean(tense)[:, -1] == pytest.approx(tense[:, -1], abs=0.01)


def decoder_with(channels=EEG, **preprocess):
    settings = {f"preprocess.{name}": value for name, value in preprocess.items()}
    return eegloom.Decoder(rate_hz=200, channels=channels, trunks=["waveform"], settings=settings)


def test_a_decoder_of_gaze_loses_its_certainty_once_the_eyes_are_cleaned():
    assert decoder_with().fit(with_eyes(), SIDES).score(with_eyes(1), SIDES) == 1
    cleaned = decoder_with(clean=["eyes"]).fit(with_eyes(), SIDES)
    assert cleaned.predict_proba(with_eyes(1))[np.arange(80), (SIDES + 1) // 2].mean() < 0.75


def as_epochs(trials, names, kinds):
    return mne.EpochsArray(trials * 1e-6, mne.create_info(list(names), 200, kinds))


def test_an_eog_channel_of_epochs_is_read_only_if_it_is_named():
    names, kinds = (*EEG, "HEOG", "VEOG"), ["eeg"] * 10 + ["eog"] * 2
    train, test = (as_epochs(np.hstack([brain(n), eye_signals(n)]), names, kinds) for n in (0, 1))
    assert decoder_with(None).fit(train, SIDES).model_.channels == EEG
    assert decoder_with(None, extra_channels=["HEOG"]).fit(train, SIDES).score(test, SIDES) == 1


def test_a_saved_model_cleans_a_file_a_stream_and_onnx_input_alike(tmp_path):
    names = (*EEG, "HEOG", "VEOG")
    settings = {"clean": ["eyes", "bursts"], "eye_channels": names[-2:], "high_pass_hz": 1}
    model = decoder_with(names, **settings).fit(with_eog(), SIDES).model_
    model.save(tmp_path / "model")
    loaded, samples = eegloom.load(tmp_path / "model"), np.hstack(with_eog(1)[:8])
    from_file = loaded.embed(write_edf(tmp_path / "new.edf", samples, names)).embeddings
    streamed = model.stream(rate_hz=200, channels=names).push(samples).embeddings
    # A stream's filter has no later samples, and a file's last window has none either.
    assert streamed[-1] == pytest.approx(from_file[-1], abs=0.005)
    assert loaded.embedder.trunks.signal.channels == EEG
    signals = (with_eog(2)[:4] / 100).astype(np.float32)
    session = onnxruntime.InferenceSession(loaded.onnx())
    (exported,) = session.run(["embeddings"], {"signals": signals})
    assert exported == pytest.approx(model.embedder.embed(signals), abs=1e-3)


def test_extra_channels_stay_out_of_the_average_reference():
    microvolts = noise(4) * np.array([1, 1, 1, 3])[:, None]
    raw = raw_of(microvolts, ("C3", "Cz", "Pz", "emg Chin"), kinds=["eeg"] * 3 + ["emg"])
    recorded = cut(raw, extra_channels=["EMG chin"])
    averaged = cut(raw, extra_channels=["EMG chin"], reference="average", channels=EEG)
    assert averaged.channels == ("C3", "Cz", "EMG chin", "Pz")
    assert averaged.microvolts[:, 2] == pytest.approx(recorded.microvolts[:, 2], abs=1e-3)
    assert np.abs(averaged.microvolts[:, [0, 1, 3]].sum(1)).max() < 1e-3


def test_mistakes_in_naming_channels_are_refused():
    with pytest.raises(ValidationError, match="Add eyes to clean"):
        PreprocessSettings(eye_channels=["HEOG"])
    with pytest.raises(ValidationError, match="HEOG is in both"):
        PreprocessSettings(clean="eyes", eye_channels=["HEOG"], extra_channels=["HEOG"])
    with pytest.raises(EegloomError, match="extra_channels names EMG, which the training"):
        decoder_with(extra_channels=["EMG"]).fit(brain(), SIDES)
