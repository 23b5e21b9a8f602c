"""The test against guessing, and the verdict's words."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.intervals import simulate_people
from benchmarks.null_studies import DESIGNS, WINDOWS, classify, list_windows, run_studies
from eegloom.evaluation.report.verdict import describe_pretraining, give_verdict, list_caveats
from eegloom.evaluation.statistics.chance import FOLDS_INFLATION, compare_with_chance, measure_leads
from eegloom.evaluation.statistics.pooling import PooledWindows
from eegloom.evaluation.statistics.scores import Outcomes
from eegloom.targets.identity.recognition import Recognition
from tests.support import scorecard, summarise

METRIC = "balanced_accuracy"


def perfect(windows, true):
    return classify(windows, true, 9 * np.eye(max(2, true.max() + 1))[true])


def diagnosed(*classes):
    return perfect(list_windows(len(classes)), np.repeat(classes, WINDOWS))


@pytest.mark.parametrize(
    ("design", "people"),
    [
        ("A diagnosis, a quarter have it", 30),
        ("A value of the person", 8),
        ("Identity", 4),
        ("States, 2 recordings each", 8),
        ("States, 6 recordings each", 3),
        ("Trials of 4 classes", 2),
        ("States, cross-validated", 8),
    ],
)
def test_few_null_studies_get_a_finding_and_most_real_effects_do(design, people):
    design = DESIGNS[design]
    null = run_studies(design, people, 0, 60)
    assert None not in null
    assert null.count(False) <= 6, "3 are expected, and more than 6 once in 30 seeds"
    assert run_studies(design, people, 1.5 * design.effect, 10).count(False) >= 8


@pytest.mark.parametrize(
    ("classes", "p_value", "enough"),
    [
        ((1,), None, "6 people, 3 of each class"),
        ((0, 0, 1, 1), None, "6 people, 3 of each class"),
        ((0, 0, 0, 0, 0, 1), None, "6 people, 3 of each class"),
        ((0, 1, 2), None, "6 people, 2 of each class"),
        ((0, 0, 0, 1, 1, 1), 1 / 20, None),
        ((0, 1, 2, 3), 1 / 24, None),
    ],
)
def test_a_diagnosis_is_permuted_among_people_however_many_their_windows(classes, p_value, enough):
    result = compare_with_chance(diagnosed(*classes), METRIC)
    assert (result.p_value, result.enough) == (pytest.approx(p_value), enough)
    assert result.at_chance is (False if p_value else None)


def test_cross_validation_takes_more_people():
    result = compare_with_chance(diagnosed(0, 0, 0, 1, 1, 1), METRIC, FOLDS_INFLATION)
    assert (result.at_chance, result.enough) == (None, "10 people, 5 of each class")


@pytest.mark.parametrize(("people", "p_value"), [(1, None), (4, None), (5, 1 / 32)])
def test_two_states_in_two_recordings_take_five_people(people, p_value):
    windows = list_windows(people, 2)
    result = compare_with_chance(perfect(windows, windows.labels("recording") % 2), METRIC)
    assert result.p_value == pytest.approx(p_value)


@pytest.mark.parametrize(
    ("held_out", "unit", "units", "at_chance"),
    [("subject", "people", 1, None), ("recording", "recordings", 4, False)],
)
def test_one_persons_runs_are_units_only_if_runs_were_held_out(held_out, unit, units, at_chance):
    windows = replace(list_windows(1, 4), held_out=held_out)
    result = compare_with_chance(perfect(windows, np.arange(WINDOWS) % 2), METRIC)
    assert (result.unit, result.units, result.at_chance) == (unit, units, at_chance)


def test_people_who_are_too_many_to_keep_all_comparisons_are_tested_too():
    outcome = simulate_people(200, np.random.default_rng(0))
    assert outcome.compared is not None
    assert compare_with_chance(outcome, "equal_error_rate").at_chance is False
    noise = replace(outcome, cosines=np.random.default_rng(0).normal(size=outcome.cosines.shape))
    assert compare_with_chance(noise, "equal_error_rate").at_chance


@pytest.mark.parametrize(("each", "is_suspect"), [(2, None), (3, True)])
def test_too_few_people_give_no_finding_of_any_kind(each, is_suspect):
    right = diagnosed(*[0, 1] * each)
    wrong = replace(right, probabilities=1 - right.probabilities)
    systems = {"model": right, "baseline": wrong, "tangent_space": wrong}
    answers = Outcomes(systems, {"hum": right, "eyes": wrong}, METRIC, label_is_personal=True)
    test = summarise(answers)
    assert [control["is_suspect"] for control in test["controls"].values()] == [is_suspect, False]
    (caveat,) = list_caveats(scorecard(test))
    assert ("too small to say" in caveat) == (is_suspect is None)
    wins, words = give_verdict(scorecard(summarise(replace(answers, controls={}))))
    assert wins == ("beats every baseline" in words) == bool(is_suspect)
    assert ("That takes 6 people, 3 of each class." in words) == (is_suspect is None)


def scored(at_chance, **within_chance):
    scores = {"model": 0.7, "baseline": 0.6, "tangent_space": 0.5, "twin": 0.4}
    facts = {"label": "state", "chance_level": 0.5, "at_chance": at_chance}
    facts["within_chance"] = dict.fromkeys(scores, False) | within_chance
    return facts | {system: {METRIC: score} for system, score in scores.items()}


def test_a_model_at_chance_is_not_also_ahead():
    assert give_verdict(scorecard(scored(True))) == (
        False,
        "The model is at chance: the test does not show that it beats guessing. Guessing would "
        "reach 50.0%. Its balanced accuracy is 70.0%, and the best baseline's 60.0% (log spectra).",
    )
    assert "no clear difference" in describe_pretraining(scorecard(scored(True)))[0]


def test_to_beat_every_baseline_the_model_must_clearly_beat_the_weaker_ones_too():
    assert give_verdict(scorecard(scored(False))).model_wins
    wins, words = give_verdict(scorecard(scored(False, tangent_space=True)))
    assert (wins, "beats every" in words) == (False, False)
    assert "may be chance (band covariances)" in words


def test_namesakes_in_two_datasets_count_once():
    names = [f"{dataset}/{n:0{width}}" for dataset, width in (("a", 1), ("b", 3)) for n in range(4)]
    windows = PooledWindows(np.rec.fromarrays([names, names], names="subject,recording"))
    result = compare_with_chance(perfect(windows, np.resize([0, 1], 8)), METRIC)
    assert (result.units, result.at_chance) == (4, None)


def test_each_lead_of_an_identity_is_that_of_its_own_person():
    names = np.repeat(["002", "010", "100"], 2)  # Without their zeros, these sort otherwise.
    windows = PooledWindows(np.rec.fromarrays([names, names], names="subject,recording"))
    cosines = np.repeat(np.diag([-1.0, 1, 1]), 2, axis=0)
    outcome = Recognition(windows, np.unique(names), names, cosines, np.ones(6), 0.5)
    assert sorted(measure_leads(outcome, "equal_error_rate")) == [-0.5, 0.5, 0.5]
