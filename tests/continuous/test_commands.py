"""A BCI's commands, from simulated flicker."""

import json

import mne
import numpy as np
import pytest

from eegloom import EegloomError, load
from eegloom.evaluation.report.page import Page
from eegloom.evaluation.results import Details, Scorecard
from eegloom.evaluation.statistics.pooling import pool_answers
from eegloom.recordings.read import read_recording
from eegloom.targets.commands.idle import slide_windows
from tests.continuous.support import run_live
from tests.decoding.support import decode, run_predict


def stream_of(result, **options):
    recording = read_recording(result.test_file)
    described = {"rate_hz": recording.rate_hz, "channels": recording.montage.channels}
    return result.model.stream(**described, **options), recording.excerpt()


def test_the_report_scores_commands_beside_single_windows(bci, tmp_path):
    scores = bci.metrics["commands"]
    assert scores["model"]["hits"] > 0.7
    false = minutes = 0
    for entry in bci.corpora["test"].entries:
        path = bci.folder / "data" / entry.row.path
        given, cues = bci.model.predict(path), mne.read_annotations(path)
        at_s = given.start_s[(given.commands != "") & (given.start_s <= 143)] + 2
        false += (cues.description[np.searchsorted(cues.onset, at_s) - 1] == "rest").sum()
        minutes += (cues.description == "rest").sum() / 10
    assert scores["model"]["false_commands_per_minute"] == pytest.approx(false / minutes)
    assert 1 < scores["model"]["latency_s"] < 5
    test, documents = Scorecard.model_validate(bci.metrics), bci.findings.documents
    page = Page("bci", test, Details.model_validate(documents["validation.json"]), {}, "")
    page.publish(tmp_path, bci.findings)
    assert "A threshold on single windows" in (tmp_path / "report.html").read_text()
    pooled = pool_answers([tmp_path], test, "subject").commands["single_windows"]
    assert pooled.metrics == pytest.approx(scores["single_windows"])


def test_a_stream_gives_the_cued_commands_and_none_from_a_dead_headset(bci):
    stream, samples = stream_of(bci)
    result, cues = stream.push(samples), mne.read_annotations(bci.test_file)
    given = np.flatnonzero(result.commands != "")
    asked = cues.description[np.searchsorted(cues.onset, result.start_s[given] + 2) - 1]
    assert len(given) > 10
    assert (asked.astype(object) == result.commands[given])[asked != "rest"].mean() > 0.8
    dead = stream.push(0 * samples[:, :2500])
    assert not dead.answered[4:].any()
    assert not "".join(dead.commands[4:])


def test_a_replay_for_the_fit_has_the_windows_of_a_stream(bci):
    first = bci.corpora["test"].trials().at_most(1)
    np.testing.assert_allclose(slide_windows(first, 0.3).table["start_s"], np.arange(494) * 0.3)


def test_calibration_refits_the_rule(bci, tmp_path):
    run_predict(bci, tmp_path / "own", bci.test_file, "--events", command="calibrate")
    before, after = (m.decision.rule.event_rule for m in (bci.model, load(tmp_path / "own")))
    assert after.criteria["fast"].threshold != before.criteria["fast"].threshold
    with pytest.raises(EegloomError, match="each recording twice"):
        bci.model.calibrate(bci.model.embed(bci.test_file, events=True))
    with pytest.raises(EegloomError, match="needs labels"):
        stream_of(bci, adapt=True)


def test_a_replay_gives_the_stream_s_commands_and_can_be_recorded(bci, tmp_path):
    lines = run_live(bci, "--replay", bci.test_file, "--fast", "--record", tmp_path / "x.xdf")
    stream, samples = stream_of(bci)
    assert [line["command"] for line in lines] == stream.push(samples).commands.tolist()
    recorded, original = (
        bci.model.predict(p, events=True) for p in (tmp_path / "x.xdf", bci.test_file)
    )
    assert recorded.labels.tolist() == original.labels.tolist()
    np.testing.assert_allclose(recorded.probabilities, original.probabilities, atol=0.02)
    with pytest.raises(EegloomError, match="new file"):
        run_live(bci, "--replay", bci.test_file, "--record", tmp_path / "x.xdf")


def test_a_replay_calibrates_first_and_gives_nothing_meanwhile(bci):
    lines = run_live(bci, "--replay", bci.test_file, "--fast", "--calibrate", 90)
    assert lines[0]["time_s"] == pytest.approx(92, abs=0.1)
    assert any(line["command"] for line in lines)


def test_a_cued_trial_stops_early(tmp_path):
    changes = ["preprocess.window_s=1", "preprocess.stride_s=0.25", "preprocess.trial_s=2.5"]
    trunks = "embedder.trunks=[canonical]"
    result = decode(tmp_path, "flicker", "O1, O2, P3, P4", trunks, *changes, people=6, seconds=70)
    early, whole = (result.metrics["commands"][name] for name in ("model", "whole_trial"))
    assert early["trial_s"] < whole["trial_s"] - 0.3
    assert whole["trial_s"] == pytest.approx(2.5, abs=0.01)
    assert early["hits"] > max(0.8, whole["hits"] - 0.1)
    given = [
        line for line in run_live(result, "--replay", result.test_file, "--fast") if line["command"]
    ]
    assert len(given) == len(mne.read_annotations(result.test_file))
    assert np.mean([line["command"] == line["label"] for line in given]) > 0.8


def test_a_night_gets_a_hypnogram_and_a_summary_with_neighbours_unasked(tmp_path):
    trunks = "embedder.trunks=[band_power]"
    result = decode(tmp_path, "stages", "Cz, C3", trunks, people=7, seconds=900)
    assert "each_window_alone" in result.metrics
    assert "hypnograms.png" in result.findings.figures
    run_predict(result, tmp_path / "out", result.test_file)
    stem = tmp_path / "out" / result.test_file.stem
    assert stem.with_name(f"{stem.name}_hypnogram.png").is_file()
    summary = json.loads(stem.with_name(f"{stem.name}_night.json").read_text())
    _, predicted, *_ = result.findings.tables["nights.csv"]
    assert summary["time_in_bed_min"] == 15
    assert summary["total_sleep_time_min"] == predicted["total_sleep_time_min"]
