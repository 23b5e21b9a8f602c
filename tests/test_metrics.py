import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_curve

from eegloom import metrics
from eegloom.metrics import Trials


@pytest.mark.parametrize(
    ("genuine", "impostors", "expected"),
    [
        ([3, 4], [1, 2], 0),
        ([1, 2], [3, 4], 1),
        ([1, 1], [1, 1], 0.5),
        ([2, 5, 6, 7], [0, 1, 1, 3], 0.25),
    ],
)
def test_equal_error_rate_of_cases_worked_by_hand(genuine, impostors, expected):
    scores = np.array([genuine, impostors], float).T
    assert (
        metrics.equal_error_rate(Trials(scores, np.tile([True, False], (len(scores), 1))))
        == expected
    )


def test_the_error_curve_is_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    genuine = random.random((50, 6)) < 0.2
    scores = (random.normal(size=genuine.shape) + genuine).round(1)
    false_accepts, true_accepts, _ = roc_curve(
        genuine.ravel(), scores.ravel(), drop_intermediate=False
    )
    np.testing.assert_allclose(
        metrics.error_curve(Trials(scores, genuine)), [false_accepts, 1 - true_accepts]
    )


def test_enrolment_windows_are_never_probes():
    vectors = np.array([[2, 0], [0, 1], [3, 4], [4, 3], [0, 2]])
    trials = metrics.cosine_trials(vectors, np.array(list("ababb")), np.arange(5) < 2)
    np.testing.assert_allclose(trials.scores, [[0.6, 0.8], [0.8, 0.6], [0, 1]])
    assert metrics.top1(trials) == pytest.approx(1 / 3)


def test_balanced_accuracy_is_scikit_learns():
    true, predicted = np.random.default_rng(0).choice(3, (2, 100), p=[0.7, 0.2, 0.1])
    assert metrics.balanced_accuracy(true, predicted) == pytest.approx(
        balanced_accuracy_score(true, predicted)
    )


def test_perplexity_counts_equally_likely_codes():
    assert metrics.perplexity(np.array([5, 5, 0, 5])) == pytest.approx(3)
