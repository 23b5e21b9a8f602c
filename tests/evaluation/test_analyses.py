"""Comparisons, permutations and the rows of people, on simulated answers."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.null_tests import simulate_folds
from eegloom.core.arrays import as_table
from eegloom.core.errors import EegloomError
from eegloom.evaluation.analyses.permutations import permute_labels
from eegloom.evaluation.conclusion import conclude
from eegloom.evaluation.results import CrossValidation
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.comparison import compare_results, estimate_paired
from eegloom.evaluation.statistics.people import score_units
from eegloom.evaluation.statistics.pooling import PooledWindows
from eegloom.evaluation.statistics.scores import Outcomes
from eegloom.orchestration.crossvalidation.folder import prepare_named_folder
from eegloom.orchestration.crossvalidation.search import check_space
from eegloom.recordings.listing.manifest import Row
from eegloom.targets.classes.classification import Classification
from tests.support import tiny_settings

IS_ILL = np.arange(12) % 2


def result_of(probabilities, first=0, **settings):
    """Twelve people from 20 years up, with one window each, and their probabilities of illness."""
    names, ages = (np.arange(start, start + 12).astype(str) for start in (first, 20))
    columns = {"subject": names, "recording": names, "start_s": np.zeros(12), "clean": IS_ILL < 2}
    windows = PooledWindows(as_table(columns), columns={"age": (ages, np.arange(12))})
    both = np.column_stack([1 - probabilities, probabilities])
    model = Classification(windows, np.array(["healthy", "ill"]), IS_ILL, both)
    answers = Outcomes({"model": model}, {}, "balanced_accuracy", True, columns=["age"])
    facts = {"label": "group", "target": "classes", "held_out": "subject", "people": 12}
    chosen = EvaluationSettings(groups=(), resamples=20, **settings)
    test, details, tables = conclude(answers, chosen, facts | {"windows": 12})
    parts = {"people": tables["people.csv"], "units": score_units(answers), "margins": {}}
    return CrossValidation(folds=[], mean=test, pooled=test, intervals=details, **parts)


def test_sensitivity_and_specificity_follow_the_threshold_and_count_no_answer_as_wrong():
    probabilities = np.array([0.1, 0.9] * 4 + [0.5, 0.4, 0.6, 0.8])
    found = result_of(probabilities).pooled.diagnosis
    assert (found.sensitivity.value, found.specificity.value) == pytest.approx((5 / 6, 4 / 6))
    assert (found.sensitivity.low, found.sensitivity.high) == pytest.approx(
        (0.359, 0.996), abs=1e-3
    )
    assert result_of(probabilities, positive_above=0.3).pooled.diagnosis.sensitivity.value == 1


def test_ages_are_binned_for_subgroups():
    groups = result_of(0.1 + 0.8 * IS_ILL).intervals.groups["age"]
    assert list(groups) == ["20 to 23", "24 to 27", "28 to 31"]


def test_a_paired_difference_is_students_with_a_wider_error():
    differences = np.random.default_rng(0).normal(0.05, 0.1, 20)
    mean, (low, high), p_value = estimate_paired(differences, np.zeros(20))
    plain = stats.ttest_1samp(differences, 0)
    assert high - low == pytest.approx(2**0.5 * np.ptp(plain.confidence_interval()))
    assert p_value == pytest.approx(2 * stats.t.sf(plain.statistic / 2**0.5, 19))
    assert mean == pytest.approx(differences.mean())


def test_several_comparisons_are_allowed_for_and_other_people_are_refused():
    right, wrong = 0.1 + 0.8 * IS_ILL, np.where(np.arange(12) < 10, 0.9 - 0.8 * IS_ILL, IS_ILL)
    (alone,) = compare_results({"a": result_of(right), "b": result_of(wrong)})
    among, same = compare_results(
        {"a": result_of(right), "b": result_of(wrong), "c": result_of(right)}
    )
    assert (alone.difference, same.difference, same.p_value) == pytest.approx((10 / 12, 0, 1))
    assert same.interval == pytest.approx((-0.265, 0.265), abs=1e-3)
    assert among.p_value == pytest.approx(2 * alone.p_value)
    with pytest.raises(EegloomError, match="did not test the same people"):
        compare_results({"a": result_of(right), "b": result_of(right, first=1)})


@pytest.mark.parametrize("kind", [int, float])
def test_permuting_people_finds_a_class_or_a_value_only_where_there_is_one(kind):
    labels = np.repeat(np.arange(18) % 2, 12).astype(kind)
    planted, null = (
        permute_labels(simulate_folds(np.random.default_rng(0), labels, effect), 39)
        for effect in (2, 0)
    )
    assert (planted.shuffled, planted.by_person.p_value) == ("people", 1 / 40)
    assert null.by_window.p_value > 0.05


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ("{embedder.band: [1]}", "Did you mean 'bands'"),
        ("{embedder.trunks: [[cps]]}", "no trunk"),
        ("{embedder.label: [state]}", "keep the task"),
        ("{embedder.highest_hz: {low: 10, high: 500}}", "is 500"),
        ("{embedder.bands: {low: 9, high: 3}}", "low must be below high"),
    ],
)
def test_a_mistake_in_a_search_space_is_refused(space, cause):
    with pytest.raises(EegloomError, match=cause):
        check_space(tiny_settings(f"tuning.space={space}"), [Row(path="a.edf", subject="a")])


@pytest.mark.parametrize("name", ["", "../a", "a b", "earlier-1", "paper", "people.csv"])
def test_a_name_that_would_clash_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EegloomError, match="cannot name its folder"):
        prepare_named_folder(name)
