import csv
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

import eegloom
from eegloom import EegloomError
from eegloom.datasets.simulator import simulate_cohort
from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.fitting.selection import WindowLimits, WindowSelector
from eegloom.evaluation.report.verdict import give_verdict
from eegloom.evaluation.statistics.estimates import estimate_metrics
from eegloom.evaluation.systems.baselines import fit_baseline
from eegloom.evaluation.systems.scoring import System, score_system
from eegloom.model import Model
from eegloom.nn.signal import SignalInfo
from eegloom.recordings.listing.manifest import read_manifest, write_manifest
from eegloom.targets.classes.classification import Classification
from eegloom.targets.classes.target import ClassesTarget
from eegloom.targets.identity.target import IdentityTarget
from tests.support import corpora_of, scorecard, validated


@pytest.fixture(scope="module")
def larger(tmp_path_factory):
    """With labels that mean nothing beside the true ones. Those of people are their sessions'."""
    folder, random = tmp_path_factory.mktemp("larger"), np.random.default_rng(0)
    simulate_cohort(folder / "data", people=36, seconds=12)
    rows = read_manifest(folder / "data")
    shuffled = random.permutation([row.labels["state"] for row in rows])
    changes = [
        {
            "labels": row.labels | {"shuffled": state},
            "split": "test" * (int(row.subject[-3:]) >= 20),
        }
        for row, state in zip(rows, shuffled.tolist(), strict=True)
    ]
    write_manifest(
        folder / "data", [r.model_copy(update=c) for r, c in zip(rows, changes, strict=True)]
    )
    return corpora_of(folder / "data", folder / "corpus")


def test_people_get_every_metric_with_an_interval_beside_three_baselines(trained, model, larger):
    result = validated(model, trained(on=larger)[0], larger)
    details = result.documents["validation.json"]
    systems, groups = details["systems"], details["groups"]
    assert list(systems) == ["model", "baseline", "tangent_space", "untrained"]
    assert {"false_accepts", "false_rejects", "top1"} < set(systems["model"])
    for estimates in systems.values():
        assert all(one["low"] <= one["value"] <= one["high"] for one in estimates.values())
        assert estimates["auroc"]["high"] > estimates["auroc"]["low"] > 0.6
    assert (len(groups["subject"]), len(groups["dataset"])) == (16, 2)
    rows = result.tables["predictions.csv"]
    true, predicted = (np.array([row[key] for row in rows]) for key in ("true", "predicted"))
    hits = true == predicted
    assert hits.mean() == pytest.approx(result.metrics["model"]["top1"])
    person = true[-1]
    top1 = groups["subject"][person]["figures"]["top1"]["value"]
    assert top1 == pytest.approx(hits[true == person].mean())


def test_the_saved_classifier_gives_the_predictions_that_were_scored(
    trained, model, larger, tmp_path
):
    embedder = trained("label=state", on=larger)[0]
    result = validated(model, embedder, larger, "calibration_trials=2")
    result.save(tmp_path)
    with (tmp_path / "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    accuracy = balanced_accuracy_score(
        *([row[key] for row in rows] for key in ("true", "predicted"))
    )
    assert accuracy == pytest.approx(result.metrics["model"]["balanced_accuracy"])
    details = result.documents["validation.json"]
    assert details["systems"]["model"]["balanced_accuracy"]["low"] > 0.5
    assert np.sum(details["confusion"]["counts"]) == len(rows) == len(larger["test"])
    assert details["calibration"]["trials"] == 2

    Model.bundle(model.tokenizer, embedder).save(tmp_path / "model")
    path = larger["test"].folder.parents[1] / "data" / rows[0]["recording"]
    embedded = eegloom.load(tmp_path / "model").embed(path)
    assert embedded.classes == ("rest", "task")
    np.testing.assert_allclose(
        embedded.probabilities[:, 1], [float(r["p_task"]) for r in rows[:3]], atol=1e-3
    )


@pytest.mark.parametrize("target", [IdentityTarget("subject"), ClassesTarget("state")], ids=repr)
def test_a_baseline_is_fitted_and_scored_with_no_embedder(target, larger):
    signal = SignalInfo(200, 800, ("C3", "O1", "O2"))
    data = ReadoutData(target, signal.channels, larger["train"], larger["validation"])
    for baseline in target.baselines(data.training).values():
        network, decision = fit_baseline(baseline(signal), data)
        system = System.from_network(network, signal.channels, decision)
        outcome, _ = score_system(system, target, larger["test"])
        assert estimate_metrics(outcome, 0)["auroc"].value > 0.6


def test_shuffled_classes_score_at_chance(trained, model, larger):
    metrics = validated(
        model, trained("label=shuffled", "effort=best", on=larger)[0], larger
    ).metrics
    for system in ("model", "baseline", "tangent_space", "untrained"):
        assert metrics[system]["balanced_accuracy"] == pytest.approx(0.5, abs=0.13)
    wins, verdict = give_verdict(scorecard(metrics))
    assert (wins, verdict.startswith("The model is at chance")) == (False, True)
    assert "Guessing would reach 50.0%" in verdict


def test_shuffled_people_score_at_chance(model, larger):
    entries = larger["test"].entries
    owners = np.random.default_rng(0).permutation(len(entries))
    mixed = [
        e.model_copy(update={"row": entries[n].row}) for e, n in zip(entries, owners, strict=True)
    ]
    corpora = larger | {"test": replace(larger["test"], entries=mixed)}
    metrics = validated(model, model.embedder, corpora).metrics
    assert metrics["model"]["equal_error_rate"] == pytest.approx(0.5, abs=0.1)
    assert metrics["at_chance"]


def test_with_recordings_held_out_people_are_enrolled_from_training(
    trained, model, cohort, tmp_path
):
    corpora = corpora_of(cohort, tmp_path / "corpus", by="recording")
    metrics = validated(model, trained(on=corpora)[0], corpora).metrics
    assert (metrics["held_out"], metrics["people"], metrics["windows"]) == ("recording", 10, 30)
    assert metrics["model"]["top1"] > 0.2, "chance is 0.1"


def test_enrolment_is_by_the_column_else_by_recording_else_by_separated_segments(corpora):
    corpus, enrol = corpora["test"], IdentityTarget("subject").enrol
    backwards = corpus.subset(np.arange(len(corpus))[::-1])
    np.testing.assert_array_equal(enrol(backwards).enrolled, backwards.labels("session") == "1")
    by_state = IdentityTarget("subject", "state").enrol(corpus)
    np.testing.assert_array_equal(by_state.queries, corpus.labels("state") == "task")
    assert (enrol(corpus).people_with_one_session, by_state.people_with_one_session) == (0, 2)
    first = corpus.subset(corpus.labels("session") == "1")
    np.testing.assert_array_equal(enrol(first).enrolled, first.labels("state") == "rest")
    assert (enrol(first).people_with_one_session, enrol(first).people_with_one_recording) == (2, 0)
    single = enrol(first.subset(np.arange(3)))
    assert (
        single.enrolled.tolist(),
        single.queries.tolist(),
        single.people_with_one_recording,
    ) == (
        [1, 0, 0],
        [0, 0, 1],
        1,
    )


def classified(corpus, chance_of_task):
    true = (corpus.labels("state") == "task").astype(int)
    chances = np.stack([1 - chance_of_task, chance_of_task], 1)
    return Classification(corpus, np.array(["rest", "task"]), true, chances)


def test_intervals_resample_people_and_not_windows(corpora):
    corpus = corpora["train"]
    fails = np.isin(people := corpus.labels("subject"), np.unique(people)[:3])
    outcome = classified(corpus, ((corpus.labels("state") == "task") ^ fails).astype(float))
    estimate = estimate_metrics(outcome, 400)["balanced_accuracy"]
    margin = (6 / 5) ** 0.5 * 2.5706 / 1.96 / 3  # Two people in six, widened by Student's t.
    expected = 0.5, 0.5 - margin, 0.5 + margin
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("label", "metric", "said"),
    [
        ("subject", "equal_error_rate", "A baseline wins (band covariances)"),
        ("state", "balanced_accuracy", "A baseline wins (untrained network)"),
    ],
)
def test_the_verdict_names_a_baseline_that_wins(label, metric, said):
    values = {"model": 0.2, "baseline": 0.2, "tangent_space": 0.1, "untrained": 0.3}
    wins, sentence = give_verdict(
        scorecard({"label": label} | {s: {metric: v} for s, v in values.items()})
    )
    assert (wins, sentence.startswith(said)) == (False, True)


@pytest.mark.parametrize("by_chance", [True, False])
def test_a_lead_that_may_be_chance_is_no_win_and_the_classical_baseline_is_named(by_chance):
    rates = {"model": 0.179, "baseline": 0.273, "tangent_space": 0.232, "untrained": 0.18}
    test = {system: {"equal_error_rate": rate} for system, rate in rates.items()}
    wins, words = give_verdict(
        scorecard(test | {"label": "subject", "within_chance": {"untrained": by_chance}})
    )
    assert wins != by_chance
    assert ("beats every baseline" in words) != by_chance
    assert ("may be chance" in words) == ("23.2% (band covariances)" in words) == by_chance


def test_people_who_are_never_enrolled_are_refused_before_training(trained, corpora):
    by_site = {name: replace(corpus, held_out="site") for name, corpus in corpora.items()}
    with pytest.raises(EegloomError, match="nobody in validation is there"):
        trained(on=by_site)


def test_vectors_that_are_computed_in_parts_give_the_same_results(model, corpora, monkeypatch):
    at_once = validated(model, model.embedder, corpora).metrics["model"]
    monkeypatch.setattr("eegloom.targets.base._COMPUTED_AT_ONCE", 5)
    monkeypatch.setattr("eegloom.targets.base._BATCH_SIZE", 5)
    assert validated(model, model.embedder, corpora).metrics["model"] == pytest.approx(at_once)


def test_a_readout_that_fits_on_every_window_beats_one_that_fits_on_its_sample(
    trained, model, larger, monkeypatch
):
    # Otherwise the validation people would join the sample, and not the fit on every window.
    monkeypatch.setattr("eegloom.embedder.fitting.data.ReadoutData.is_refitted", False)
    errors = []
    for windows in (1, "null"):
        few = "steps=0", "whitening_windows=32", f"readout_windows={windows}"
        metrics = validated(model, trained(*few, on=larger)[0], larger).metrics
        errors.append([metrics[name]["equal_error_rate"] for name in ("model", "tangent_space")])
    assert (np.diff(errors, axis=0) < [-0.02, 0]).all(), "the baseline gains as well"


@pytest.mark.parametrize("held_out", ["subject", "session"])
def test_of_many_people_the_readout_samples_a_few_with_several_windows_each(larger, held_out):
    limits = WindowLimits(whitening_windows=32, validation_windows=32, windows_per_person=None)
    selector = WindowSelector(IdentityTarget("subject"), ("O1", "O2"), limits)
    many = replace(larger["train"], held_out=held_out)
    others = larger["test"] if held_out == "subject" else many.at_most(100)
    with patch("eegloom.targets.identity.target._FEWEST_SAMPLED_PEOPLE", 4):
        training, validation = selector.for_readout(many, others)
    for sample in (training, validation):
        assert np.bincount(sample.numbered("subject")[1]).min() >= 6
    if held_out == "session":
        assert set(validation.distinct("subject")) <= set(training.distinct("subject"))
