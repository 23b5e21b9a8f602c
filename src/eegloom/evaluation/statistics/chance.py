"""One-sided permutation tests against chance, at 5%, over the units of `find_units`.

A label that differs mainly between units, such as a diagnosis, is permuted among them. If it varies
within units, each unit has a lead (its score minus chance), and the leads get a sign-flip test.

Nichols and Holmes (2002), Human Brain Mapping 15:1.
"""

from collections.abc import Callable, Iterable
from itertools import count
from math import prod
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln, ndtr, ndtri

from eegloom.core.arrays import Array, positions_by_number
from eegloom.evaluation.results import ChanceTest, is_significant
from eegloom.evaluation.statistics.units import Units, find_units
from eegloom.metrics import METRICS
from eegloom.targets.outcome import Outcome, Pairing

_RESAMPLING: dict[str, Any] = {
    "n_resamples": 1999,
    "alternative": "greater",
    "vectorized": True,
    "batch": 100,
}

FOLDS_INFLATION = np.sqrt(2)
"""By how much cross-validation widens a score's null distribution.

Two people in different folds each train the model that scores the other. A chance similarity
between them thus counts twice, which doubles the variance.
"""


def compare_with_chance(outcome: Outcome, metric: str, inflation: float = 1) -> ChanceTest:
    """Test an outcome. A `metric` that is no better than guessing has a p-value of 1."""
    units, pairing = find_units(outcome.windows), outcome.pair(metric)
    if pairing is None:
        result = flip_signs(measure_leads(outcome, metric), units.name, inflation)
    elif _differs_between_units(pairing.truth, units):
        result = _permute_units(pairing, units, outcome.class_count, inflation)
    else:
        result = _test_within_units(outcome, metric, pairing, units, inflation)
    lead = outcome.metrics[metric] - outcome.measure_chance(np.ones(len(outcome.windows)))[metric]
    is_better = lead > 0 if METRICS[metric].higher_is_better else lead < 0
    return result if is_better or result.p_value is None else result.updated(p_value=1.0)


def measure_leads(outcome: Outcome, metric: str) -> Array:
    """Return each unit's lead over guessing, or NaN where the lead is undefined."""
    by_unit = find_units(outcome.windows).positions
    return np.array([outcome.subset(rows).measure_lead(metric) for rows in by_unit])


def flip_signs(leads: Array, unit: str, inflation: float) -> ChanceTest:
    """Test the units' mean lead by a one-sample sign-flip permutation test."""
    leads, needed = leads[np.isfinite(leads)], _count_needed(lambda n: 0.5**n, inflation)
    if len(leads) < needed:
        return ChanceTest(unit=unit, units=len(leads), p_value=None, enough=f"{needed} {unit}")
    flipped = stats.permutation_test(
        (leads,), np.mean, permutation_type="samples", random_state=0, **_RESAMPLING
    )
    p_value = inflate(flipped.pvalue, inflation)
    return ChanceTest(unit=unit, units=len(leads), p_value=p_value, enough=None)


def _differs_between_units(truth: Array, units: Units) -> bool:
    """Return whether at most half of the labels' variance lies within units."""
    within = sum(len(rows) * truth[rows].var(0).sum() for rows in units.positions)
    return bool(2 * within <= len(truth) * truth.var(0).sum())


def _permute_units(
    pairing: Pairing, units: Units, classes: int | None, inflation: float
) -> ChanceTest:
    """Permute whole units' labels. Without `classes`, every unit may have a different label."""
    means = _average(pairing, units.positions)
    if not is_significant(inflate(_smallest_p(_count_labels(means.truth)), inflation)):
        if classes and classes > 1:
            each = _count_needed(lambda n: _smallest_p([n] * classes), inflation)
            enough = f"{each * classes} {units.name}, {each} of each class"
        else:
            enough = f"{_count_needed(lambda n: _smallest_p([1] * n), inflation)} {units.name}"
        return ChanceTest(unit=units.name, units=units.total, p_value=None, enough=enough)
    if classes:  # Each class counts alike, as in balanced accuracy.
        means = means._replace(truth=means.truth / means.truth.sum(0).clip(min=1e-12))
    order = np.arange(units.total)
    permuted = stats.permutation_test(
        (order,), _score_orders(means), permutation_type="pairings", random_state=0, **_RESAMPLING
    )
    p_value = inflate(permuted.pvalue, inflation)
    return ChanceTest(unit=units.name, units=units.total, p_value=p_value, enough=None)


def _test_within_units(
    outcome: Outcome, metric: str, pairing: Pairing, units: Units, inflation: float
) -> ChanceTest:
    """Use the sign-flip test or, where the units are too few for that, a one-sample t-test.

    A few leads that rest on a few recordings often agree by accident, and the t-test is then
    overconfident. So the answers must also pass a block permutation test within each unit.
    """
    leads = measure_leads(outcome, metric)
    result, leads = flip_signs(leads, units.name, inflation), leads[np.isfinite(leads)]
    if result.p_value is not None or len(leads) < 2:
        return result
    blocks = _find_blocks(pairing.truth, outcome.windows.numbered("recording")[1])
    means, owners = _average(pairing, blocks), units.numbers[[rows[0] for rows in blocks]]
    by_unit = positions_by_number(owners)
    smallest = prod(_smallest_p(_count_labels(means.truth[rows])) for rows in by_unit)
    if not is_significant(inflate(smallest, inflation)):
        return result
    t = leads.mean() / max(inflation * stats.sem(leads), 1e-12)
    p_values = stats.t.sf(t, len(leads) - 1), inflate(_permute_blocks(means, by_unit), inflation)
    return ChanceTest(unit=units.name, units=len(leads), p_value=float(max(p_values)), enough=None)


def _find_blocks(truth: Array, recordings: Array) -> list[Array]:
    """Return the windows of each run of one label in one recording."""
    changes = (truth[1:] != truth[:-1]).any(1) | (recordings[1:] != recordings[:-1])
    return np.split(np.arange(len(truth)), np.flatnonzero(changes) + 1)


def _permute_blocks(blocks: Pairing, by_unit: list[Array]) -> float:
    random, order = np.random.default_rng(0), np.arange(len(blocks.truth))

    def shuffle(size: tuple[int, int]) -> Array:
        orders = np.tile(order, (size[0], 1))
        for rows in by_unit:
            orders[:, rows] = random.permuted(orders[:, rows], axis=1)
        return orders

    result = stats.monte_carlo_test(order, shuffle, _score_orders(blocks), **_RESAMPLING)
    return float(result.pvalue)


def _score_orders(pairing: Pairing) -> Callable[..., Array]:
    """Return the test statistic: the answers' agreement with labels in a (..., row) order."""

    def score(order: Array, axis: int) -> Array:
        return np.asarray((pairing.truth[order.astype(int)] * pairing.answers).sum((-2, -1)))

    return score


def _average(pairing: Pairing, groups: list[Array]) -> Pairing:
    return Pairing(*(np.stack([side[rows].mean(0, float) for rows in groups]) for side in pairing))


def _count_labels(truth: Array) -> Array:
    # The mean of a repeated value differs from it by rounding.
    return np.unique(truth.astype(np.float32), axis=0, return_counts=True)[1]


def _smallest_p(label_counts: Iterable[int]) -> float:
    """Return the smallest attainable p-value: 1 over the labels' distinct permutations."""
    counts = np.array(label_counts)
    return float(np.exp(gammaln(counts + 1).sum() - gammaln(counts.sum() + 1)))


def _count_needed(smallest_p: Callable[[int], float], inflation: float) -> int:
    return next(n for n in count(1) if is_significant(inflate(smallest_p(n), inflation)))


def inflate(p_value: float, inflation: float) -> float:
    """Return the p-value under a null distribution that is `inflation` times as wide."""
    return float(ndtr(ndtri(min(p_value, 1)) / inflation))
