"""Detecting simulated spindles, from the files to the events of a new one."""

import csv
import shutil

import edfio
import mne
import numpy as np
import pytest
from mne_bids import events_file_to_annotation_kwargs

from eegloom import EegloomError
from eegloom.datasets.experiments import simulate_experiment
from eegloom.evaluation.results import Scorecard
from eegloom.evaluation.statistics.pooling import pool_answers
from eegloom.recordings.read import read_recording
from eegloom.targets.events.criterion import Criterion
from eegloom.targets.events.matching import match_by_overlap
from eegloom.targets.events.rule import EventRule
from eegloom.targets.events.run import Run
from tests.decoding.support import decode, predicted_for, run_predict

SPINDLES = "spindles", "Cz, C3, T3", "embedder.trunks=[time_course, csp]"


@pytest.fixture(scope="module")
def spindles(tmp_path_factory):
    return decode(tmp_path_factory.mktemp("spindles"), *SPINDLES, people=8, seconds=200)


def with_annotations(source, folder, change):
    """Copy a result's recordings, with `change(number, annotations)` as each one's annotations."""
    shutil.copytree(source.folder / "data", folder / "data")
    for number, path in enumerate(sorted(folder.glob("data/*.edf"))):
        edf = edfio.read_edf(path.read_bytes())
        edf.set_annotations(change(number, edf.annotations))
        edf.write(path)
    return folder


def test_events_are_scored_beside_chance_and_a_threshold_on_band_power(spindles):
    metrics = spindles.metrics
    assert (metrics["headline"], metrics["detection"]["scoring"]) == ("event_f1", "overlap")
    assert metrics["model"]["event_f1"] > 0.7
    assert metrics["band_power"]["event_f1"] > 0.3 > metrics["chance_level"] > 0
    assert abs(metrics["model"]["onset_delay_s"]) < 0.3
    assert {"scores.png", "examples.png"} <= spindles.findings.figures.keys()


def test_the_events_file_holds_what_was_scored_and_mne_reads_it(spindles, tmp_path):
    run_predict(spindles, tmp_path, spindles.test_file)
    table = tmp_path / f"{spindles.test_file.stem}_events.tsv"
    assert table.read_text().startswith("onset\tduration\ttrial_type\tprobability\n")
    read = events_file_to_annotation_kwargs(table)
    found = mne.Annotations(read["onset"], read["duration"], read["description"])
    marked = mne.read_annotations(spindles.test_file)
    found = found[found.description == "spindle"]
    spans = (np.column_stack([each.onset, each.onset + each.duration]) for each in (marked, found))
    matches = match_by_overlap(*spans, 0.3)
    assert matches.hits == sum(predicted_for(spindles, "hits")) > 0
    assert len(matches.false_alarms) == sum(predicted_for(spindles, "false_alarms"))


def test_dead_time_is_unusable_and_not_free_of_events(spindles, tmp_path):
    recording = read_recording(spindles.test_file)
    samples, rate_hz = recording.excerpt(), int(recording.rate_hz)
    samples[:, 50 * rate_hz : 90 * rate_hz] = 0
    samples[:, 170 * rate_hz :] = np.nan
    events = spindles.model.detect(samples, rate_hz=rate_hz, channels=recording.montage.channels)
    np.testing.assert_allclose(events.unusable_s, [[50, 90], [170, 200]], atol=1.6)
    assert not ((events.onset_s > 50) & (events.onset_s < 89)).any()
    events.save(tmp_path / "events.tsv")
    with (tmp_path / "events.tsv").open() as file:
        kinds = [row["trial_type"] for row in csv.DictReader(file, delimiter="\t")]
    assert kinds == events.to_annotations().description.tolist()
    assert kinds.count("BAD_unusable") == 2


@pytest.mark.parametrize("noisy", [slice(None), slice(0, 1)], ids=["all", "one electrode"])
def test_the_edges_of_noise_are_no_events(spindles, noisy):
    recording = read_recording(spindles.test_file)
    samples, rate_hz = recording.excerpt(), int(recording.rate_hz)
    described = {"rate_hz": rate_hz, "channels": recording.montage.channels}
    before = spindles.model.detect(samples, **described).onset_s
    noisy = np.isin(described["channels"], ["Cz", "C3", "T3"][noisy])
    for start_s in range(10, 190, 20):
        span = np.s_[noisy, start_s * rate_hz : (start_s + 6) * rate_hz]
        samples[span] = np.random.default_rng(start_s).normal(0, 50, samples[span].shape)
    after = spindles.model.detect(samples, **described).onset_s
    assert (np.abs(after[:, None] - before).min(1) > 2).sum() <= 1


def test_two_classes_do_not_find_the_same_event_but_may_nest():
    probabilities = np.tile([0.98, 0.01, 0.01], (60, 1))
    probabilities[5:15] = 0.05, 0.45, 0.5
    probabilities[25:55] = 0.05, 0.94, 0.01
    probabilities[38:42] = 0.05, 0.45, 0.5
    run = Run(np.arange(60.0), probabilities, ("background", "left", "right"), 1, 1)
    rule = EventRule(stride_s=1, criteria=dict.fromkeys(["left", "right"], Criterion(threshold=-1)))
    found = [(event.onset_s, event.label) for event in rule.find_events(run)]
    assert found == [(5, "right"), (25, "left"), (38, "right")]


def test_detections_never_lie_where_they_would_be_read_as_the_truth(spindles):
    with pytest.raises(EegloomError, match="read as its true ones"):
        run_predict(spindles, spindles.test_file.parent, spindles.test_file)


def test_other_detections_are_kept_and_get_no_windows_beside_them(spindles, tmp_path):
    earlier = tmp_path / f"{spindles.test_file.stem}_events.tsv"
    earlier.write_text("onset\tduration\ttrial_type\tprobability\n1.000\t1.000\tspindle\t0.9\n")
    with pytest.raises(EegloomError, match="would overwrite"):
        run_predict(spindles, tmp_path, spindles.test_file, "--format", "csv")
    assert list(tmp_path.iterdir()) == [earlier]


def test_a_detector_refuses_what_would_void_its_thresholds(spindles, tmp_path):
    with pytest.raises(EegloomError, match="no other stride"):
        spindles.model.detect(spindles.test_file, stride_s=1)
    with pytest.raises(EegloomError, match="cannot be calibrated"):
        run_predict(spindles, tmp_path, spindles.test_file, "--events", command="calibrate")


def test_folds_pool_to_the_same_scores(spindles, tmp_path):
    spindles.findings.save(tmp_path)
    pooled = pool_answers([tmp_path] * 2, Scorecard.model_validate(spindles.metrics), "subject")
    scores = pooled.model.metrics
    assert scores == pytest.approx(spindles.metrics["model"])


def test_another_cohort_is_scored_by_event(spindles, tmp_path):
    simulate_experiment(tmp_path / "others", "spindles", people=2, seconds=200, seed=5)
    printed = run_predict(spindles, tmp_path / "out", tmp_path / "others", command="evaluate")
    marked = sum(len(mne.read_annotations(path)) for path in tmp_path.glob("others/*.edf"))
    assert f"{marked} events in" in printed
    assert "the code of someone in training" in printed
    assert "Events in time" in (tmp_path / "out/report.html").read_text()


def test_a_cohort_without_events_gives_its_false_alarms(spindles, tmp_path):
    simulate_experiment(tmp_path / "healthy", "age", people=2, seconds=30, seed=5)
    printed = run_predict(spindles, tmp_path / "out", tmp_path / "healthy", command="evaluate")
    assert "only the false alarms can be scored" in printed


def test_a_stated_rate_of_false_alarms_makes_the_detector_stricter(spindles, tmp_path, caplog):
    shutil.copytree(spindles.folder / "data", tmp_path / "data")
    strict = decode(tmp_path, *SPINDLES, "embedder.detection.false_alarms_per_hour=0.1").metrics
    assert "cannot show 0.1 false alarms an hour" in caplog.text
    for name in ("false_alarms_per_hour", "sensitivity"):
        assert strict["model"][name] <= spindles.metrics["model"][name]
    assert strict["model"]["sensitivity"] > 0.1


def test_marks_that_have_nothing_to_do_with_the_signal_score_as_chance_does(spindles, tmp_path):
    def reverse(number, annotations):
        return [each._replace(onset=198 - each.onset) for each in annotations if number != 3]

    metrics = decode(with_annotations(spindles, tmp_path, reverse), *SPINDLES).metrics
    assert metrics["model"]["event_f1"] < metrics["chance_level"] + 0.15
    assert metrics["at_chance"] is not False
