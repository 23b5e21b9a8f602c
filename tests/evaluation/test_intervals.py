import numpy as np
import pytest

from benchmarks.intervals import (
    find_true_value,
    measure_coverage,
    simulate_classes,
    simulate_people,
)
from eegloom.evaluation.estimates import estimate_difference, estimate_metrics


@pytest.mark.parametrize(
    ("simulate", "metric", "people"),
    [(simulate_classes, "balanced_accuracy", 4), (simulate_people, "equal_error_rate", 8)],
)
def test_the_interval_holds_the_true_value_in_most_simulated_studies(simulate, metric, people):
    truth = find_true_value(simulate, metric, 2000)
    share, _ = measure_coverage(simulate, metric, truth, people, studies=100, resamples=80)
    assert 0.88 <= share < 1


def test_with_more_people_intervals_narrow_around_their_values():
    random = np.random.default_rng(0)
    few, many = (estimate_metrics(simulate_people(n, random), 60) for n in (50, 400))
    assert len(many) == 7
    for name, estimate in many.items():
        assert estimate["low"] < estimate["value"] < estimate["high"], name
        assert estimate["high"] - estimate["low"] < 0.7 * (few[name]["high"] - few[name]["low"])


def test_a_sample_of_the_impostors_gives_the_interval_that_all_of_them_give(monkeypatch):
    def estimate():
        return estimate_metrics(simulate_people(200, np.random.default_rng(0)), 40)

    sampled = estimate()
    monkeypatch.setattr("eegloom.targets.recognition._KEPT_COMPARISONS", 10**9)
    for name, exact in estimate().items():
        assert sampled[name] == pytest.approx(exact, abs=0.15 * (exact["high"] - exact["low"]))


def test_a_system_differs_from_itself_by_nothing():
    outcome = simulate_people(200, np.random.default_rng(0))
    difference = estimate_difference(outcome, outcome, "equal_error_rate", 20)
    assert difference == {"value": 0, "low": 0, "high": 0}
