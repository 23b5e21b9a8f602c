"""Leaving out one person or one session at a time, in a real study of a simulated cohort."""

import re
import sys
from unittest.mock import patch

import pandas as pd
import psutil
import pytest
from sklearn.metrics import balanced_accuracy_score

import eegloom
from eegloom.core.processes import _is_alive
from eegloom.datasets.simulator import simulate_cohort
from eegloom.evaluation.report.summary import format_folds_summary
from eegloom.model.inputs import InputFile, was_developed_on
from eegloom.orchestration.crossvalidation.run import crossvalidate
from eegloom.orchestration.repository.studies import create_study
from eegloom.recordings.listing.manifest import read_manifest, write_manifest
from tests.embedder.foreign.test_networks import MODULE
from tests.evaluation.test_without_suspects import record
from tests.support import TINY, run, set_params, wait_for


@pytest.fixture
def study(tmp_path, monkeypatch, offline):
    simulate_cohort(tmp_path / "data", people=6, seconds=12)
    rows = read_manifest(tmp_path / "data")
    for row in rows:
        number = int(row.subject[-1])
        row.labels.update(group="ab"[number % 2], age=str(20 + 7 * number))
    write_manifest(tmp_path / "data", rows)
    changes = [
        "embedder.label=state",
        "embedder.trunks=[amplitude]",
        "preprocess.channels=[C3, O1]",
    ]
    create_study(tmp_path / "study", data=tmp_path / "data", assignments=[*TINY, *changes])
    monkeypatch.chdir(tmp_path / "study")
    return tmp_path / "study"


def test_the_jobs_end_with_a_killed_command(study):
    words = sys.executable, "-m", "eegloom", "crossvalidate", "--jobs", "2"
    command = psutil.Popen(words, cwd=study)

    def list_jobs():
        jobs = [child for child in command.children() if "LokyProcess" in str(child.cmdline())]
        return len(jobs) == 2 and all(job.cpu_times().user > 2 for job in jobs) and jobs

    jobs = wait_for(list_jobs, "both jobs")
    command.kill()
    command.wait()
    wait_for(lambda: not any(map(_is_alive, jobs)), "the jobs to end", timeout_s=60)


def test_one_person_a_fold_is_pooled_by_person_and_a_rerun_trains_nothing(study):
    said = run(study, "eegloom", "crossvalidate", "--folds", 6, "--jobs", 2)
    out = study / "crossvalidation"
    answers, people = pd.read_csv(out / "predictions.csv"), pd.read_csv(out / "people.csv")
    assert (len(answers), len(people)) == (6 * 4 * 3, 6)
    for row in people.itertuples():
        rows = answers[answers["subject"] == row.subject]
        assert row.model == pytest.approx(balanced_accuracy_score(rows["true"], rows["predicted"]))
    pooled = balanced_accuracy_score(answers["true"], answers["predicted"])
    assert re.search(rf"Pooled +± \(95%\)\n +eegloom +{pooled:.1%} +[\d.]+%", said)
    assert "Standard deviation" in said

    for data in out.glob("*/data"):
        model = eegloom.load(data.parent / "outputs/model")
        for row in read_manifest(data):
            assert was_developed_on(model, InputFile(data / row.path, data)) == (
                row.split != "test"
            )
    written = {path: path.stat().st_mtime_ns for path in out.glob("*/outputs/model/model.json")}
    again = crossvalidate(None, out)
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert format_folds_summary(again) in said

    first = (out / "crossvalidation.json").read_text()
    set_params(study, "embedder.label=group", "split.by=recording")
    assert crossvalidate(3, out, quick=True, jobs=1).pooled.held_out == "subject"
    assert (out / "earlier-1/crossvalidation.json").read_text() == first
    assert [len(list(out.glob(f"{folder}fold-*"))) for folder in ("", "earlier-1/")] == [3, 6]


@pytest.mark.parametrize(("label", "chance"), [("group", 0.5), ("age", 10.5)])
def test_a_label_of_the_person_is_scored_over_all_folds_together(study, label, chance):
    set_params(study, f"embedder.label={label}")
    result = crossvalidate(None, study / "folds", jobs=1)
    pooled = result.pooled
    assert pooled.chance_level == pytest.approx(chance)
    assert pooled.by_person
    summary = format_folds_summary(result)
    assert pooled.at_chance is (None if label == "group" else True)
    assert summary.count("too few test people" if label == "group" else "is at chance") == 1
    assert "beats every baseline" not in summary


def test_a_rival_from_the_studys_own_module_is_scored_in_every_fold(study):
    (study / "mylab.py").write_text(MODULE)
    set_params(study, "evaluation.rivals={mine: {module: mylab:Power}}", "evaluation.rival_steps=2")
    said = run(study, "eegloom", "crossvalidate", "--quick", "--jobs", 2)
    assert re.search(r"\n +mine +[\d.]+%", said)


def test_sessions_are_held_out_within_each_person(study):
    set_params(study, "split.by=session")
    result = crossvalidate(None, study / "folds", jobs=1)
    assert [row["windows"] for row in result.people] == [12] * 6
    assert (len(result.folds), result.mean.people) == (2, 6)
    assert "held out by session (72 test windows of 6 SIMULATED people)" in format_folds_summary(
        result
    )


def test_one_persons_two_sessions_count_as_two_units_and_not_as_their_recordings(study):
    """Each fold has one other session, so it splits training from validation by recording."""
    one_person = {"dataset": "", "subject": "me"}
    rows = [row.model_copy(update=one_person) for row in read_manifest(study / "data")]
    write_manifest(study / "data", rows)
    set_params(study, "split.by=session")
    result = crossvalidate(None, study / "folds", jobs=1)
    assert (result.pooled.chance_test.unit, result.pooled.chance_test.units) == ("sessions", 2)
    assert [fold.held_out for fold in result.folds] == ["session", "session"]


def test_folds_are_not_reused_once_an_untrained_encoder_has_another_shape(study):
    def hash_with(blocks):
        set_params(study, f"encoder.blocks={blocks}")
        stop = patch("eegloom.orchestration.crossvalidation.run.Folds.run", side_effect=SystemExit)
        with stop, pytest.raises(SystemExit):
            crossvalidate(3, study / "folds")
        return (study / "folds/made-from.txt").read_text()

    assert hash_with(1) == hash_with(2), "no trunk uses the encoder"
    set_params(study, "embedder.trunks=[encoder]", "embedder.pretrained=false")
    assert hash_with(1) != hash_with(2)


def test_folds_are_fitted_again_if_a_pooled_control_is_suspect(tmp_path, monkeypatch):
    described = ["preprocess.events={a: a, b: b}", "preprocess.window_s=1", "embedder.label=event"]
    changes = [*TINY, *described, "embedder.trunks=[waveform]"]
    create_study(tmp_path / "study", data=record(tmp_path / "data", "eyes", 0), assignments=changes)
    monkeypatch.chdir(tmp_path / "study")
    result = crossvalidate(2, tmp_path / "out", jobs=1)
    assert result.pooled.score() > 0.95
    assert result.pooled.at_chance
    assert "Without the eyes, the model's balanced accuracy is" in format_folds_summary(result)
