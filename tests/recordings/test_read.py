import mne
import numpy as np
import pytest

from eegloom import EegloomError
from eegloom.recordings.read import read_recording
from tests.support import noise, write_edf


def write_muse(path, seconds, microvolts, delimiter=",", decimal="."):
    lines = [delimiter.join(["timestamps", "TP9", "AF7", "Right AUX", "Marker0"])]
    for time, (left, front) in zip(seconds, microvolts.T, strict=True):
        cells = [
            f"{value:.3f}".replace(".", decimal) for value in (1.5e9 + time, left, front, 0, 0)
        ]
        lines.append(delimiter.join(cells))
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("unit", ["V", "mV", "uV", "nV"])
def test_any_unit_gives_microvolts(tmp_path, unit):
    recording = read_recording(write_edf(tmp_path / "a.EDF", noise(), unit=unit))
    np.testing.assert_allclose(recording.segments[0].microvolts, noise(), atol=0.01)


def test_a_blank_unit_is_refused_until_it_is_given(tmp_path):
    path = write_edf(tmp_path / "a.edf", noise(), unit="")
    with pytest.raises(EegloomError, match=r"preprocess\.unit"):
        read_recording(path)
    np.testing.assert_allclose(
        read_recording(path, "uV").segments[0].microvolts, noise(), atol=0.01
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content[:-2000], "truncated"),
        (lambda content: b"Dear diary," * 100, "not a valid EDF"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, spoil, message):
    path = write_edf(tmp_path / "a.edf", noise())
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(EegloomError, match=message):
        read_recording(path)


def test_an_edf_with_an_unknown_record_count_is_read(tmp_path):
    path = write_edf(tmp_path / "a.edf", noise())
    content = path.read_bytes()
    path.write_bytes(content[:236] + b"-1      " + content[244:])
    assert read_recording(path).segments[0].microvolts.shape == (3, 2400)


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
def test_muse_text_is_read_in_any_dialect(tmp_path, delimiter, decimal):
    signal = noise(2, 8, 256)
    path = write_muse(tmp_path / "a.csv", np.arange(2048) / 256, signal, delimiter, decimal)
    recording = read_recording(path)
    assert (recording.rate_hz, recording.montage.channels) == (256, ("AF7", "TP9"))
    np.testing.assert_allclose(recording.segments[0].microvolts, signal[::-1], atol=1e-3)


def test_jitter_is_no_gap_but_a_lasting_offset_is(tmp_path):
    seconds = np.arange(8192) / 256 + np.random.default_rng(0).uniform(-0.06, 0.06, 8192)
    seconds[4096:] += 3
    recording = read_recording(write_muse(tmp_path / "a.csv", seconds, noise(2, 32, 256)))
    assert [s.microvolts.shape[1] for s in recording.segments] == [4096, 4096]
    assert recording.segments[1].start_s == pytest.approx(19, abs=0.03)


def test_a_cell_that_is_no_number_is_named_by_its_line(tmp_path):
    path = write_muse(tmp_path / "a.csv", np.arange(2048) / 256, np.full((2, 2048), 7))
    path.write_text(path.read_text().replace("7.000", "oops", 1))
    with pytest.raises(EegloomError, match="line 2 has 'oops' under TP9"):
        read_recording(path)


def test_a_real_edf_has_the_values_that_mne_reads(real):
    path = real / "eegmat/Subject00_2.edf"
    recording = read_recording(path)
    raw = mne.io.read_raw_edf(path, verbose="error")
    assert len(recording.montage.channels) == 19
    expected = raw.get_data(list(recording.montage.recorded), units="uV")
    np.testing.assert_allclose(recording.segments[0].microvolts, expected, atol=1e-4)


def test_a_real_muse_file_has_the_values_that_numpy_reads(real):
    path = sorted((real / "muse").glob("subject*.csv"))[0]
    recording = read_recording(path)
    assert recording.montage.channels == ("AF7", "AF8", "TP10", "TP9")
    expected = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3, 4, 1)).T
    np.testing.assert_allclose(recording.segments[0].microvolts, expected, rtol=1e-6)
