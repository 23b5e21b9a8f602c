"""From a small simulated study to what a paper needs, by the commands of the manual."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from typer.testing import CliRunner

from eegloom import EegloomError
from eegloom.cli import app
from eegloom.evaluation.statistics.comparison import compare_results
from eegloom.orchestration.crossvalidation.run import crossvalidate
from eegloom.orchestration.repository.studies import create_study
from eegloom.recordings.listing.manifest import Row, read_manifest, write_manifest
from eegloom.study.params import read_params
from tests.evaluation.test_without_suspects import record
from tests.support import TINY, noise, run, sine, write_edf

QUICK = [*TINY, "embedder.trunks=[amplitude]", "preprocess.window_s=2"]


def record_clinic(folder, first, count):
    """Patients have a rhythm at 10 Hz, and are older, but for two of each group."""
    rows = []
    for person in range(first, first + count):
        is_patient = person % 2
        microvolts = noise(3, 12, seed=person) + is_patient * sine(10, 200, 12, uv=15)
        write_edf(folder / f"{person}.edf", microvolts)
        labels = {
            "group": "patient" if is_patient else "control",
            "age": str(20 + person % 18 + 30 * (is_patient == (person % 18 > 3))),
        }
        site = "ab"[person // 2 % 2]
        rows.append(Row(path=f"{person}.edf", subject=f"p{person}", dataset=site, labels=labels))
    write_manifest(folder, rows)
    return folder


def rename_people(folder, name):
    rows = enumerate(read_manifest(folder))
    write_manifest(
        folder, [r.model_copy(update={"subject": name(n), "dataset": ""}) for n, r in rows]
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    changes = [*QUICK, "embedder.label=group", "evaluation.folds=3"]
    create_study(folder / "study", data=record_clinic(folder / "data", 0, 18), assignments=changes)
    assert "Cross-validated:" in run(folder / "study", "dvc", "repro")
    return folder / "study"


def test_a_small_study_leads_with_its_cross_validation(study):
    test = json.loads((study / "outputs/metrics/validate.json").read_text())
    pooled = test["crossvalidation"]
    assert (test["people"], pooled["people"]) == (4, 18)
    assert pooled["chance_test"]["p_value"] < 0.05
    assert pooled["diagnosis"]["sensitivity"]["value"] == 1
    assert pooled["controls"]["covariate_age"]["model_after"]["value"] > 0.9
    page = (study / "outputs/report.html").read_text()
    assert "so they only guess" in page
    assert page.index("of 18 people") < page.index("of 4 people")


def test_named_results_are_kept_versioned_recorded_and_compared(study):
    named = "eegloom", "crossvalidate", "--jobs", 1, "--name"
    said = run(study, *named, "all", "--permutations", 99)
    assert "By person, its AUROC is 1.000" in said
    run(
        study,
        *named,
        "deaf",
        "--set",
        "preprocess.high_pass_hz=20",
        "--set",
        "split.by=dataset",
        "--folds",
        2,
    )
    folder = study / "crossvalidation"
    assert read_params(folder / "deaf/settings.yaml").preprocess.high_pass_hz == 20
    assert read_params(study / "params.yaml").preprocess.high_pass_hz == 0.1
    assert "crossvalidation/all.dvc" in run(study, "git", "ls-files")
    assert "up to date" in run(study, "dvc", "status", "crossvalidation/all.dvc")
    runs = MlflowClient(f"sqlite:///{study}/mlflow.db").search_runs(["1"])
    assert any(each.info.run_name.startswith("all, group: ") for each in runs)

    by_site = pd.read_csv(folder / "deaf/people.csv")
    assert by_site.groupby("dataset")["fold"].nunique().tolist() == [1, 1]
    people = pd.read_csv(folder / "all/people.csv")
    assert (people["true"] == people["predicted"]).all()
    assert {"probability", "answered", "fold", "age"} <= set(people)
    paper = folder / "all/paper"
    assert "99 permutations of the labels among people" in (paper / "methods.md").read_text()
    assert pd.read_csv(paper / "participants.csv").iloc[0, 1:4].tolist() == ["18", "9", "9"]
    assert pd.read_csv(paper / "scores.csv")["value"].tolist() == pytest.approx(
        [1, 0, 0, 1], abs=0.1
    )
    assert "<text" in (paper / "spectra.svg").read_text()

    said = run(study, "eegloom", "compare", "all", "deaf", "--json")
    found = json.loads(said[said.index("{") :])
    assert 0 < found["interval"][0] < found["difference"]
    assert found["p_value"] < 0.05


def test_another_cohort_is_tested_and_a_refitted_model_only_on_others(study, tmp_path):
    cohort = record_clinic(tmp_path / "cohort", 18, 8)
    run(study, "eegloom", "refit", "--out", tmp_path / "final")
    evaluate = "eegloom", "evaluate", "--model", tmp_path / "final", "--out", tmp_path / "out"
    assert "trained or calibrated on" in run(study, *evaluate, "data", status=2)
    assert "The model beats guessing" in run(study, *evaluate, cohort)
    assert "there are no baselines" in (tmp_path / "out/report.html").read_text()
    run(study, "eegloom", "predict", cohort, "--model", tmp_path / "final", "--out", tmp_path / "p")
    tested, answered = (pd.read_csv(tmp_path / name / "people.csv") for name in ("out", "p"))
    both = tested.merge(answered, on=["subject", "true", "predicted", "age"])
    assert len(both) == 8
    assert both["probability_x"].tolist() == pytest.approx(both["probability_y"].tolist(), abs=1e-4)


def test_no_disguise_of_the_training_people_is_tested_and_no_dead_cohort(study, tmp_path):
    def evaluate(folder, *options):
        model = "--model", study / "outputs/model"
        words = "evaluate", folder, *model, "--out", tmp_path / "out", *options
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output

    anonymised = record_clinic(tmp_path / "anonymised", 0, 18)
    for path in anonymised.glob("*.edf"):
        path.write_bytes(path.read_bytes()[:8] + b"Y" + path.read_bytes()[9:])
    rename_people(anonymised, lambda number: f"other{number}")
    with pytest.raises(EegloomError, match="trained or calibrated on"):
        evaluate(anonymised)

    cohort = record_clinic(tmp_path / "cohort", 18, 8)
    rename_people(cohort, lambda number: f"sub-{number:03}")
    with pytest.raises(EegloomError, match="--other-people"):
        evaluate(cohort)
    assert "in training" not in evaluate(cohort, "--other-people")
    assert "<td>patient</td><td>patient</td>" in (tmp_path / "out/report.html").read_text()
    shutil.rmtree(tmp_path / "out")

    rename_people(cohort, lambda number: f"{'x' if number < 4 else 'X'}{number % 4}")
    with pytest.raises(EegloomError, match="Spell each person in one way"):
        evaluate(cohort)
    rename_people(cohort, lambda number: f"x{number}")
    for path in cohort.glob("*.edf"):
        write_edf(path, np.zeros((3, 2400)))
    with pytest.raises(EegloomError, match="answers none"):
        evaluate(cohort)


@pytest.mark.usefixtures("offline")
def test_tuning_resumes_applies_its_winner_and_nests_later_folds(tmp_path, monkeypatch):
    changes = [*QUICK, "embedder.label=group", "embedder.highest_hz=6"]
    study = tmp_path / "study"
    create_study(study, data=record_clinic(tmp_path / "data", 0, 18), assignments=changes)
    (study / "space.yaml").write_text("embedder.highest_hz: {low: 12, high: 30}")
    tune = "eegloom", "tune", "--space", "space.yaml", "--trials"
    run(study, *tune, 2)
    first = pd.read_csv(study / "tuning/trials.csv")
    run(study, *tune, 3, "--apply")
    trials = pd.read_csv(study / "tuning/trials.csv")
    assert len(trials.merge(first)) == 2
    assert trials["trial"].tolist()[-1] == 0
    settings = read_params(study / "params.yaml")
    assert settings.embedder.highest_hz == trials["embedder.highest_hz"][0]
    assert settings.tuning.replaced == {"embedder.highest_hz": 6}

    monkeypatch.chdir(study)
    result = crossvalidate(2, tmp_path / "nested", jobs=1)
    assert result.tuned == ["embedder.highest_hz"]
    assert result.pooled.score() > 0.9
    assert len(list(tmp_path.glob("nested/fold-*/outputs/optuna.log"))) == 2

    (study / "space.yaml").write_text("embedder.effort: [quick]")
    run(study, *tune, 1, "--apply")
    assert read_params(study / "params.yaml").embedder.highest_hz == 6, "no fold would tune it"

    rows = read_manifest(study / "data")
    swapped = [
        r.model_copy(update={"labels": o.labels}) for r, o in zip(rows, rows[::-1], strict=True)
    ]
    write_manifest(study / "data", swapped)
    relabelled = crossvalidate(2, tmp_path / "swapped", jobs=1)
    with pytest.raises(EegloomError, match="other labels"):
        compare_results({"first": result, "second": relabelled})


def test_the_time_of_a_planted_wave_is_found(tmp_path, monkeypatch):
    trials = ["preprocess.events={a: a, b: b}", "preprocess.window_s=1", "embedder.label=event"]
    changes = [*TINY, *trials, "embedder.trunks=[waveform]", "preprocess.low_pass_hz=25"]
    create_study(
        tmp_path / "study", data=record(tmp_path / "data", "muscle", 40), assignments=changes
    )
    monkeypatch.chdir(tmp_path / "study")
    result = crossvalidate(2, tmp_path / "out", jobs=1, over_time=True, permutations=19)
    cluster = min(result.over_time.clusters, key=lambda cluster: cluster.p_value)
    assert cluster.p_value < 0.05
    assert 0.4 < cluster.span_s[0] <= cluster.span_s[1] < 0.72
    assert result.permutation_test.shuffled == "each recording's trials"
    assert result.permutation_test.by_window.p_value == 0.05
    again = crossvalidate(2, tmp_path / "out")
    assert again.over_time == result.over_time
