import mne
import numpy as np
import pytest

from eegloom import EegloomError
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.windows import cut_windows
from eegloom.recordings.read import from_array, read_recording
from tests.support import noise

SETTINGS = PreprocessSettings()


def windows_of(microvolts, rate_hz=200, settings=SETTINGS):
    return cut_windows(
        from_array(microvolts, rate_hz, ["Cz", "Fz", "Pz"][: len(microvolts)]), settings
    )


def sine(hz, rate_hz, seconds=60):
    return 50 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate_hz)) / rate_hz)[None]


@pytest.mark.parametrize("rate_hz", [128, 160, 200, 250, 512.03, 5000])
def test_a_rhythm_keeps_its_size_and_phase_at_any_rate(rate_hz):
    windows = windows_of(sine(10, rate_hz), rate_hz)
    np.testing.assert_allclose(
        windows.signals[5:10].ravel(), sine(10, 200, 20)[0] / 100, atol=0.005
    )
    np.testing.assert_array_equal(windows.start_s, np.arange(15) * 4)


@pytest.mark.parametrize("hz", [50, 60, 110])
def test_mains_and_what_lies_above_the_band_are_removed(hz):
    assert np.abs(windows_of(sine(hz, 500), 500).signals[5:10]).max() < 0.005


def test_an_offset_of_tens_of_millivolts_leaves_no_trace_even_at_the_ends():
    np.testing.assert_allclose(
        windows_of(noise() + 40_000).signals, windows_of(noise()).signals, atol=1e-3
    )


def test_flat_missing_and_huge_stretches_are_flagged_by_channel():
    signal = noise(seconds=16)
    signal[0, 800:1000] = 3
    signal[1, 1700:1710] = np.nan
    signal[2, 2800:2820] = 2000
    windows = windows_of(signal)
    assert np.argwhere(windows.flagged).tolist() == [[1, 0], [2, 1], [3, 2]]
    assert np.isfinite(windows.signals).all()


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        (noise(seconds=3), "less than one window"),
        (noise() * 1e-6, r"amplitude is \S+e-05 uV"),
        (noise() * 1e3, r"preprocess\.unit"),
        (noise() * 0, "flat"),
    ],
)
def test_a_signal_that_cannot_be_eeg_is_refused(signal, message):
    with pytest.raises(EegloomError, match=message):
        windows_of(signal)


def test_real_eeg_is_filtered_as_mne_filters_it(real):
    path = real / "eegmat/Subject01_1.edf"
    recording = read_recording(path)
    ours = np.hstack(list(cut_windows(recording, SETTINGS).signals)) * 100
    raw = mne.io.read_raw_edf(path, preload=True, verbose="error").pick(
        list(recording.montage.recorded)
    )
    raw.filter(0.1, 75, verbose="error").notch_filter(50, verbose="error")
    # MNE's own choice of padding gives a fractional length here, which shifts the signal in time.
    theirs = raw.resample(200, npad=500, verbose="error").get_data(units="uV")[:, : ours.shape[1]]
    band = slice(180, 45 * 180)  # 1 to 45 Hz, in 180 s.
    error, signal = (np.linalg.norm(np.fft.rfft(x)[:, band]) for x in (ours - theirs, theirs))
    assert error < 0.01 * signal
