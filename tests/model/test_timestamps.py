"""A stream that goes by timestamps."""

import numpy as np
import pytest

from eegloom import EegloomError
from eegloom.preprocessing.sample_clock import SampleClock
from eegloom.recordings.read import read_recording

BEGAN_S = 5000


@pytest.fixture(scope="module")
def signal(cohort):
    recording = read_recording(cohort / "sim000_session1_rest.edf")
    samples, rate_hz = recording.excerpt(), recording.rate_hz
    described = {"rate_hz": rate_hz, "channels": recording.montage.channels}
    return samples, BEGAN_S + np.arange(samples.shape[1]) / rate_hz, described


def test_lost_samples_shift_no_later_trial(model, signal):
    samples, times_s, described = signal
    whole, torn = (model.stream(**described, events=True) for _ in range(2))
    whole.mark(7)
    torn.mark(BEGAN_S + 7)
    is_kept = (times_s < BEGAN_S + 1) | (times_s > BEGAN_S + 1.7)
    expected, found = whole.push(samples), torn.push(samples[:, is_kept], times_s[is_kept])
    assert found.start_s == pytest.approx([BEGAN_S + 7])
    assert found.embeddings[0] @ expected.embeddings[0] > 0.999


def test_a_window_that_lacks_samples_is_unanswered_however_long_the_gap(model, signal):
    samples, times_s, described = signal
    stream, later_s = model.stream(**described, events=True), 86400 * (times_s > BEGAN_S + 5)
    for onset_s in (0.5, 3, 600, 86402, 86406):
        stream.mark(BEGAN_S + onset_s)
    result = stream.push(samples, times_s + later_s)
    assert result.answered.tolist() == [True, False, False, False, True]
    assert result.start_s[-1] == pytest.approx(BEGAN_S + 86406, abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda t: None, "every chunk"), (lambda t: t[1:], "finite"), (lambda t: t - 9, "go back")],
)
def test_timestamps_that_cannot_be_right_are_refused(model, signal, change, message):
    samples, times_s, described = signal
    stream = model.stream(**described)
    stream.push(samples[:, :100], times_s[:100])
    with pytest.raises(EegloomError, match=message):
        stream.push(samples[:, 100:200], change(times_s[100:200]))


@pytest.mark.parametrize("kind", ["drift", "jitter", "one stamp a packet"])
def test_neither_drift_nor_jitter_passes_for_loss(kind):
    true_s, clock = np.arange(256 * 120) / (256.2 if kind == "drift" else 256), SampleClock(256, 5)
    times_s = {
        "drift": true_s,
        "jitter": true_s + np.random.default_rng(0).uniform(0, 0.02, 2560).repeat(12),
        "one stamp a packet": true_s[::12].repeat(12),
    }[kind]
    chunks = [clock.fill_gaps(part[None], part) for part in np.split(times_s, 160)]
    assert np.isnan(np.hstack(chunks)).mean() < 0.001
    row = round(clock.position_of(true_s[-500]) * 256)
    assert np.hstack(chunks)[0, row] == pytest.approx(
        true_s[-500], abs=0.03 * (kind != "drift") + 0.003
    )
