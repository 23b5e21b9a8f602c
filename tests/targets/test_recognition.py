"""Recognition among more people than all comparisons can be kept for."""

import numpy as np
import pytest

from eegloom.evaluation.statistics.estimates import estimate_by_group, estimate_metrics
from eegloom.evaluation.statistics.pooling import PooledWindows
from eegloom.targets.base import WindowVectors
from eegloom.targets.identity import recognition

PEOPLE = 300


def side(count, seed):
    owners = np.repeat(np.arange(PEOPLE), count)
    traits = np.random.default_rng(0).normal(size=(PEOPLE, 16))
    traits[:, 0] += 6 * (np.arange(PEOPLE) % 2 - 0.5)  # People of one site are alike.
    vectors = traits[owners] + np.random.default_rng(seed).normal(0, 0.8, (len(owners), 16))
    columns = np.rec.fromarrays(
        [owners.astype(str), (owners % 2).astype(str)], names="subject,site"
    )
    return WindowVectors(PooledWindows(columns), vectors.astype(np.float32))


@pytest.fixture
def outcomes(monkeypatch):
    """With all comparisons, and with a sample. The last two people are not enrolled."""
    queries, enrolled = side(8, 1), side(4, 2).subset(np.arange(4 * (PEOPLE - 2)))

    def keeping(comparisons):
        monkeypatch.setattr(recognition, "_KEPT_COMPARISONS", comparisons)
        return recognition.recognise(queries, enrolled, "subject", threshold=0.5)

    return keeping(10**6), keeping(10**5)


def test_a_sample_of_the_impostors_gives_nearly_the_same_metrics_and_the_same_answers(outcomes):
    whole, sampled = outcomes
    assert (whole.cosines.shape, sampled.cosines.shape) == ((2400, 298), (2400, 43))
    exact, estimated = (outcome.metrics for outcome in outcomes)
    assert 0.03 < exact["equal_error_rate"] < 0.2
    assert estimated == pytest.approx(exact, abs=0.01)
    assert estimated["equal_error_rate"] == pytest.approx(exact["equal_error_rate"], abs=0.001)
    for name in ("top1", "map_at_r", "false_rejects"):
        assert estimated[name] == exact[name]
    for name, column in whole.answers().items():
        np.testing.assert_array_equal(sampled.answers()[name], column)


def test_a_sampled_group_has_only_its_own_people_as_impostors(outcomes):
    exact, estimated = (estimate_by_group(o, "site", 0)["1"].figures for o in outcomes)
    everyone = estimate_metrics(outcomes[0], 0)["equal_error_rate"].value
    rate = exact["equal_error_rate"].value
    assert rate > everyone + 0.01
    assert estimated["equal_error_rate"].value == pytest.approx(rate, abs=0.003)
