import numpy as np
import pytest
import torch
from pytorch_metric_learning.distances import CosineSimilarity
from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
from pytorch_metric_learning.utils.inference import CustomKNN
from sklearn import metrics as reference

from eegloom import metrics
from eegloom.evaluation.statistics.intervals import bootstrap_intervals
from eegloom.metrics import Comparisons
from eegloom.targets.classes.classification import Classification
from eegloom.targets.identity.recognition import Recognition
from eegloom.targets.identity.target import measure_recognition


def comparisons_of(genuine, impostors):
    scores = np.array([genuine, impostors], float).T
    return Comparisons(scores, np.tile([True, False], (len(scores), 1)))


@pytest.mark.parametrize(
    ("genuine", "impostors", "error", "area", "rejects", "threshold"),
    [
        ([3, 4], [1, 2], 0, 1, 0, 2.5),
        ([1, 2], [3, 4], 1, 0, 1, 2.5),
        ([1, 1], [1, 1], 0.5, 0.5, 1, 1),
        ([2, 5, 6, 7], [0, 1, 1, 3], 0.25, 15 / 16, 0.25, 2.5),
    ],
)
def test_cases_worked_by_hand(genuine, impostors, error, area, rejects, threshold):
    measured = measure_recognition(comparisons := comparisons_of(genuine, impostors))
    assert list(measured.values())[:3] == [error, area, rejects]
    assert metrics.equal_error_threshold(comparisons) == threshold


def test_the_error_curve_and_its_area_are_scikit_learns_with_ties_and_weights():
    random = np.random.default_rng(0)
    genuine, weights = random.random(300) < 0.2, random.integers(1, 4, 300)
    scores = (random.normal(size=300) + genuine).round(1)
    false_accepts, true_accepts, _ = reference.roc_curve(
        genuine, scores, sample_weight=weights, drop_intermediate=False
    )
    curve = metrics.error_curve(Comparisons(scores, genuine), weights)
    np.testing.assert_allclose(curve, [false_accepts, 1 - true_accepts])
    assert metrics.auroc(curve) == pytest.approx(
        reference.roc_auc_score(genuine, scores, sample_weight=weights)
    )


def test_a_label_is_enrolled_by_the_mean_of_its_unit_vectors():
    enrolled, queries = np.array([[2, 0], [0, 1], [0, 9]]), np.array([[3, 4], [4, 3], [0, 2]])
    comparisons = metrics.compare_by_cosine(
        queries, np.array(list("abb")), enrolled, np.array(list("abb"))
    )
    np.testing.assert_allclose(comparisons.scores, [[0.6, 0.8], [0.8, 0.6], [0, 1]])
    assert metrics.top1_hits(comparisons).tolist() == [False, False, True]


def test_a_person_drawn_twice_counts_as_two_people_who_are_not_each_others_impostors():
    scores = np.random.default_rng(0).normal(size=(3, 3))
    twice = np.ix_([0, 0, 1], [0, 0, 1])
    counted = np.array([[1, 0, 1], [0, 1, 1], [1, 1, 1]])
    written_out = metrics.error_curve(Comparisons(scores[twice], np.eye(3, dtype=bool)), counted)
    people = np.arange(3)
    weighed = Recognition(None, people, people, scores, np.ones(3), 0).measure(np.array([2, 1, 0]))
    assert weighed["auroc"] == pytest.approx(metrics.auroc(written_out))


def test_map_at_r_is_the_metric_learning_librarys():
    random = np.random.default_rng(0)
    labels = random.integers(5, size=400)
    vectors = random.normal(size=(400, 5)) + 2 * np.eye(5)[labels]
    sides = vectors[100:], labels[100:], vectors[:100], labels[:100]
    name, nearest = "mean_average_precision_at_r", CustomKNN(CosineSimilarity())
    calculator = AccuracyCalculator((name,), knn_func=nearest, device=torch.device("cpu"))
    expected = calculator.get_accuracy(*map(torch.from_numpy, sides))[name]
    assert metrics.precisions_at_r(*sides).mean() == pytest.approx(expected)


def test_class_metrics_are_scikit_learns():
    random = np.random.default_rng(0)
    true, weights = random.choice(3, 200, p=[0.7, 0.2, 0.1]), random.integers(3, size=200)
    probabilities = (random.dirichlet([1, 1, 1], 200) * 4 + np.eye(3)[true]) / 5
    predicted, counted = probabilities.argmax(1), {"sample_weight": weights}
    expected = {
        "balanced_accuracy": reference.balanced_accuracy_score(true, predicted, **counted),
        "kappa": reference.cohen_kappa_score(true, predicted, **counted),
        "auroc": reference.roc_auc_score(true, probabilities, multi_class="ovr", **counted),
    }
    measured = Classification(None, np.arange(3), true, probabilities).measure(weights)
    assert {name: measured[name] for name in expected} == pytest.approx(expected)
    np.testing.assert_array_equal(
        metrics.confusion(true, predicted, 3), reference.confusion_matrix(true, predicted)
    )


def test_the_interval_of_a_mean_is_about_two_standard_errors_each_way():
    values = np.random.default_rng(1).normal(size=400)
    found = bootstrap_intervals(lambda w: {"mean": metrics.weighted_mean(values, w)}, 400, 2000)
    half = 1.96 * values.std() / 20
    assert found["mean"] == pytest.approx((values.mean() - half, values.mean() + half), abs=0.01)


def test_two_units_give_an_interval_on_both_sides_of_the_value():
    found = bootstrap_intervals(lambda w: {"pooled": 0.5 if w.all() else 0.51}, 2, 50)
    assert found["pooled"] == pytest.approx((0.41, 0.59), abs=0.01)


def test_perplexity_counts_equally_likely_codes():
    assert metrics.perplexity(np.array([5, 5, 0, 5])) == pytest.approx(3)


def test_calibration_error_is_the_gap_between_confidence_and_accuracy_with_classes_alike():
    probabilities, true = np.tile([0.9, 0.1], (10, 1)), np.array([0] * 9 + [1])
    assert metrics.calibration_error(probabilities, true, np.ones(10)) == pytest.approx(0.4)
