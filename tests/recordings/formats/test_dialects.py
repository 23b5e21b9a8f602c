"""The text exports of devices, and tables whose columns the settings name."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eegloom import EegloomError
from eegloom.recordings.listing.guess import is_recording
from tests.recordings.exports import (
    SAMPLES,
    SIGNAL,
    UNIX_S,
    assert_holds,
    events_of,
    moment,
    read,
    sample_rows,
    spans_of,
    write_rows,
)

MUSE = ["TP9", "AF7", "AF8", "TP10"]
SOCKETS = [f"EXG Channel {n}" for n in range(8)]
CODES = {256: 3, 512: 4}


def mind_monitor():
    rows = [["TimeStamp", "Delta_TP9", *(f"RAW_{name}" for name in MUSE), "Battery", "Elements"]]
    for n, values in sample_rows(4):
        stamp = moment(n / 256).isoformat(" ", "milliseconds")
        if n in CODES:
            rows += [[stamp, *[""] * 6, "/muse/elements/blink"]]
        rows.append([stamp, 0.5, *values, 90])
    return rows, 256, rows[0][2:6], [(1, "/muse/elements/blink"), (2, "/muse/elements/blink")]


def early_muse_lsl():
    rows = [[UNIX_S + n / 256, *x, *[CODES.get(n, 0)] * (n > 20)] for n, x in sample_rows(4)]
    return [["timestamps", *MUSE], *rows], 256, MUSE, [(1, "3"), (2, "4")]


def emotiv_pro():
    labels = ["EEG.AF3", "EEG.T7"]
    header = ["Timestamp", "EEG.Counter", *labels, "EEG.RawCq", "MarkerIndex", "MarkerType"]
    header += ["MarkerValueInt", "CQ.AF3", "CQ.T7", "EQ.AF3", "EQ.T7", "PM.Stress.Raw"]
    rows = [["title:test", " sampling rate:eeg_128;mot_32"], header]
    for n, values in sample_rows(2):
        marker = [n // 256, 1, CODES[n]] if n in CODES else [""] * 3
        rows.append([UNIX_S + n / 128, n % 128, *values, 500, *marker, 4, 4, 3, 3, ""])
    return rows, 128, labels, [(2, "3"), (4, "4")]


def emotiv_testbench():
    title = ["title:test", " sampling:128", " labels:COUNTER F7 O1 GYROX MARKER", " chan:5"]
    rows = [[n % 129, *values, 1700, CODES.get(n, 0)] for n, values in sample_rows(2)]
    return [title, *rows], 128, ["F7", "O1"], [(2, "3"), (4, "4")]


def early_openbci():
    titles = ["%OpenBCI Raw EEG Data", "%Number of channels = 8", "%Sample Rate = 250.0 Hz"]
    titles += ["%First Column = SampleIndex", "%Last Column = Timestamp"]
    rows = [
        [n % 256, *values, 0, 0, 1, moment(n / 250).time().isoformat("milliseconds")]
        for n, values in sample_rows(8)
    ]
    return [*([title] for title in titles), *rows], 250, SOCKETS, []


def earliest_openbci():
    rows, *reading = early_openbci()
    return [rows[0], *rows[2:]], *reading


def brainflow():
    rows = [
        [float(n % 256), *values, *[192.0] * 13, UNIX_S + n // 120 * 0.48, float(n == 250)]
        for n, values in sample_rows(8)
    ]
    return rows, 250, SOCKETS, [(1, "1")]


def unicorn():
    labels = [f"EEG {n}" for n in range(1, 9)]
    others = [f"{sensor} {axis}" for sensor in ("Accelerometer", "Gyroscope") for axis in "XYZ"]
    header = [*labels, *others, "Battery Level", "Counter", "Validation Indicator"]
    rows = [[*values, *[0.1] * 6, 93, n + 1, 1] for n, values in sample_rows(8)]
    return [["Sampling rate: 250 Hz"], header, *rows], 250, labels, []


def openvibe():
    header = ["Time:512Hz", "Epoch", "C3", "C4", "Event Id", "Event Date", "Event Duration"]
    listed = {512: ["768:769", "11.0:11.03125", "0:1.5"]}
    rows = [[10 + n / 512, n // 32, *x, *listed.get(n, [""] * 3)] for n, x in sample_rows(2)]
    return [header, *rows], 512, ["C3", "C4"], [(1, "768"), (1.031, "769")]


DEVICES = [
    mind_monitor,
    early_muse_lsl,
    emotiv_pro,
    emotiv_testbench,
    early_openbci,
    earliest_openbci,
    brainflow,
    unicorn,
    openvibe,
]


@pytest.mark.parametrize("device", DEVICES)
def test_a_devices_export_gives_its_channels_rate_and_events(tmp_path, device):
    rows, rate_hz, labels, events = device()
    path = write_rows(tmp_path / "a.csv", rows, "\t" if device is brainflow else ",")
    recording = read(path)
    assert_holds(recording, rate_hz, labels)
    assert (events_of(recording), len(recording.segments)) == (events, 1)
    assert is_recording(path)


@given(
    device=st.sampled_from(DEVICES),
    marks=st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (",", ",")]),
    encoding=st.sampled_from(["utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_spreadsheet_may_save_it_again(tmp_path_factory, device, marks, encoding, quoting):
    """It pads every row to one width, and writes numbers in the user's own way."""
    rows, rate_hz, labels, events = device()
    width, path = max(map(len, rows)), tmp_path_factory.getbasetemp() / "saved.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=marks[0], quoting=quoting)
        for row in rows:
            cells = [f"{c:.15g}".replace(".", marks[1]) if isinstance(c, float) else c for c in row]
            writer.writerow(cells + [""] * (width - len(row)))
    recording = read(path)
    assert_holds(recording, rate_hz, labels)
    assert events_of(recording) == events


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize("top", [[], [[0, 1, 2]], [["a", "b", "c"]], [["A1", "A2", "A3"]]])
def test_the_settings_can_name_any_columns(tmp_path, delimiter, top):
    path = write_rows(tmp_path / "a.txt", top + [[*x, 7] for _, x in sample_rows(2)], delimiter)
    recording = read(path, column_names=["C4", "C3", "other"], file_rate_hz=200)
    assert_holds(recording, 200, ["C4", "C3"])
    with pytest.raises(EegloomError, match=r"3 columns, but preprocess\.column_names has 2"):
        read(path, column_names=["C4", "C3"], file_rate_hz=200)


def test_unnamed_columns_are_never_guessed_and_named_electrodes_never_renamed(tmp_path):
    rows = [values for _, values in sample_rows(2)]
    with pytest.raises(EegloomError, match=r"its 2 columns.*preprocess\.column_names"):
        read(write_rows(tmp_path / "a.csv", rows), file_rate_hz=200)
    path = write_rows(tmp_path / "a.csv", [["C3", "C4"], *rows])
    assert_holds(read(path, column_names=["C4", "C3"], file_rate_hz=200), 200, ["C3", "C4"])


def timed(path, times, name="time"):
    return write_rows(path, [[name, "Cz"], *zip(times, SIGNAL[0], strict=False)], ";")


@given(
    rate_hz=st.sampled_from([128, 250, 256, 500]),
    spell=st.sampled_from(
        [
            lambda s: s,
            lambda s: s * 1000,
            lambda s: round((UNIX_S + s) * 1e6),
            lambda s: moment(s).isoformat(),
            lambda s: moment(s).isoformat() + "+02:00",
            lambda s: moment(s).strftime("%d.%m.%Y %H:%M:%S,%f"),
            lambda s: moment(s).strftime("%m/%d/%Y %I:%M:%S.%f %p"),
            lambda s: moment(s + 3600).strftime("%I:%M:%S.%f %p"),
            lambda s: moment(s).strftime("%H:%M:%S.%f"),
            lambda s: moment(s).strftime("%H:%M:%S:%f")[:-3],
            lambda s: moment(s).strftime("%M:%S.%f")[:7],
        ]
    ),
)
def test_any_clock_gives_the_rate_even_across_midnight(tmp_path_factory, rate_hz, spell):
    times = [spell(n / rate_hz) for n in range(SAMPLES)]
    recording = read(timed(tmp_path_factory.getbasetemp() / "clock.csv", times))
    assert (recording.rate_hz, len(recording.segments)) == (pytest.approx(rate_hz, 0.005), 1)


@pytest.mark.parametrize("spell", [lambda s: moment(s).isoformat(), lambda s: UNIX_S + s])
def test_a_row_a_second_is_too_slow_and_not_a_thousand_hertz(tmp_path, spell):
    with pytest.raises(EegloomError, match=r"sampled at 0\.99 Hz, too slowly"):
        read(timed(tmp_path / "a.csv", [spell(1.01 * n) for n in range(SAMPLES)]))


@pytest.mark.parametrize("step", [1, 1.01, 0.5, 0.1])
def test_steps_that_may_be_seconds_or_milliseconds_need_a_unit(tmp_path, step):
    path = timed(tmp_path / "a.csv", step * np.arange(SAMPLES))
    with pytest.raises(EegloomError, match=r"preprocess\.time_unit"):
        read(path)
    assert read(path, time_unit="ms").rate_hz == pytest.approx(1000 / step, 1e-4)


@pytest.mark.parametrize("rounded", ["1,7E+12", "09.03.2024 10:05", "10:05"])
def test_times_that_a_spreadsheet_has_rounded_need_a_rate(tmp_path, rounded):
    path = timed(tmp_path / "a.csv", [rounded] * SAMPLES)
    with pytest.raises(EegloomError, match=r"too coarse.*file_rate_hz"):
        read(path)
    assert_holds(read(path, file_rate_hz=256), 256, ["Cz"])


@pytest.mark.parametrize(("mark", "delimiter"), [(",", "\t"), (".", ";")])
def test_marks_that_may_group_thousands_are_refused(tmp_path, mark, delimiter):
    rows = [[n / 200, f"{round(1000 + x):,}".replace(",", mark)] for n, (x,) in sample_rows(1)]
    with pytest.raises(EegloomError, match=r"line \d+ has '1.0\d\d'.*decimals or thousands"):
        read(write_rows(tmp_path / "a.csv", [["time", "Cz"], *rows], delimiter))


@given(
    step=st.sampled_from([1, 2, 4]),
    period=st.sampled_from([128, 256, 2**16, 10**9]),
    first_lost=st.integers(300, 700),
    lost=st.integers(0, 20),
    repeated=st.integers(1, 200),
)
def test_a_counter_shows_each_loss_and_a_repeated_row_is_none(
    tmp_path_factory, step, period, first_lost, lost, repeated
):
    rows = [[step * n % period, x] for n, (x,) in sample_rows(1)]
    del rows[first_lost : first_lost + lost]
    rows.insert(repeated, rows[repeated])
    path = write_rows(tmp_path_factory.getbasetemp() / "count.csv", [["Counter", "Cz"], *rows])
    recording, edges = read(path, file_rate_hz=100), np.array([first_lost, first_lost + lost]) / 100
    assert spans_of(recording) == ([(0, edges[0]), (edges[1], 10.24)] if lost else [(0, 10.24)])
    np.testing.assert_allclose(recording.groups[0].read(0, 300)[0], SIGNAL[0, :300], atol=1e-4)


@given(
    burst=st.integers(1, 250), spacing_s=st.sampled_from([0, 1e-4]), pause_s=st.sampled_from([0, 6])
)
def test_an_unbroken_counter_overrules_bursts_but_not_a_pause(
    tmp_path_factory, burst, spacing_s, pause_s
):
    numbers = np.arange(6000)
    times_s = numbers // burst * burst / 250 + numbers % burst * spacing_s
    first_late = 3000 // burst * burst
    times_s[first_late:] += pause_s
    rows = zip(numbers % 256, np.resize(SIGNAL[0], 6000), times_s, strict=True)
    path = tmp_path_factory.getbasetemp() / "bursts.csv"
    recording = read(
        write_rows(path, [["Sample Index", "Cz", "Time (s)"], *rows]), file_rate_hz=250
    )
    expected = [0, first_late] if pause_s else [0]
    assert [round(segment.stored_s * 250) for segment in recording.segments] == expected


def test_a_column_that_only_numbers_the_rows_hides_no_gap(tmp_path):
    rows = [[n, x, n / 128 + 0.3 * (n >= 512)] for n, (x,) in sample_rows(1)]
    recording = read(write_rows(tmp_path / "a.csv", [["index", "Cz", "time"], *rows]))
    assert (recording.rate_hz, spans_of(recording)) == (128, [(0, 4), (4.3, 8.3)])


def test_timestamps_overrule_a_boards_usual_rate(tmp_path):
    rows = [[*row[:-2], UNIX_S + n / 1000, 0] for n, row in enumerate(brainflow()[0])]
    assert read(write_rows(tmp_path / "a.csv", rows)).rate_hz == 1000


@given(spellings=st.lists(st.sampled_from(["{}", "{}.0", "{}e0", "{:.18e}", "{},0"]), min_size=1))
def test_a_code_is_one_in_every_spelling(tmp_path_factory, spellings):
    levels = {100: 7, 101: 7, 102: 7, 400: 12}
    rows = [
        [n / 200, x, spellings[n % len(spellings)].format(levels.get(n, 0))]
        for n, (x,) in sample_rows(1)
    ]
    path = tmp_path_factory.getbasetemp() / "codes.csv"
    recording = read(write_rows(path, [["time", "Cz", "Marker"], *rows], ";"))
    assert events_of(recording) == [(0.5, "7"), (2, "12")]


def test_a_setting_names_the_column_of_events_and_an_unused_one_is_pointed_out(tmp_path):
    rows = [[n / 200, x, "rest" if n < 600 else "move"] for n, (x,) in sample_rows(1)]
    path = write_rows(tmp_path / "a.csv", [["time", "Cz", "Condition"], *rows])
    assert (events_of(read(path)), read(path).unused_columns) == ([], ["Condition"])
    assert events_of(read(path, events_column="condition")) == [(0, "rest"), (3, "move")]


@given(
    line=st.integers(0, 40),
    junk=st.text(st.sampled_from('0123456789,;.:"\t -eE%aZ\n'), max_size=12),
    device=st.sampled_from(DEVICES),
)
def test_junk_in_any_line_is_read_or_refused_but_never_crashes(
    tmp_path_factory, line, junk, device
):
    rows = device()[0][:80]
    rows[line] = [*rows[line][:1], junk, *rows[line][2:]]
    try:
        recording = read(write_rows(tmp_path_factory.getbasetemp() / "junk.csv", rows))
    except EegloomError:
        return
    assert 70 < recording.groups[0].read(0, 80).shape[1] <= 80


def test_openbci_with_commas_for_both_decimals_and_columns_is_read(tmp_path):
    rows, *reading, _ = early_openbci()
    path = write_rows(tmp_path / "a.txt", rows, ", ")
    path.write_text(path.read_text().replace(".", ","))
    assert_holds(read(path), *reading)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["C3", "C4", "EMG chin"], {"extra_channels": ["EMG chin"]}),
        (["C3", "C4", "HEOG"], {"eye_channels": ["HEOG"]}),
        (["C3", "C4", "AUX"], {"rename": {"aux ": "Pz"}}),
        (["A1", "C3", "C4", "B17"], {"montage": "biosemi128"}),
    ],
)
def test_every_column_that_the_settings_keep_is_read(tmp_path, labels, options):
    path = write_rows(tmp_path / "a.csv", [labels, *(row for _, row in sample_rows(len(labels)))])
    assert_holds(read(path, file_rate_hz=256, **options), 256, labels)
