"""Paired comparisons of cross-validations that tested the same people."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, format_list
from eegloom.evaluation.results import Comparison, CrossValidation
from eegloom.evaluation.statistics.chance import FOLDS_INFLATION
from eegloom.evaluation.statistics.intervals import bound_unseen_share
from eegloom.plots import add_legend, escape_math, new_figure

_FEWEST_IN_A_STRATUM = 2


def compare_results(results: Mapping[str, CrossValidation]) -> list[Comparison]:
    """Compare the first result with each of the others.

    The p-values are Holm's and the intervals Bonferroni's, so that 5% holds for all together.
    """
    (first, ours), *others = results.items()
    comparisons = []
    for second, theirs in others:
        _check_comparable(first, ours, second, theirs)
        differences = np.array([u.score - theirs.units[n].score for n, u in ours.units.items()])
        strata = np.array([unit.stratum for unit in ours.units.values()])
        reach = max(u.score for u in ours.units.values()) if ours.pooled.metric.has_unit else 1
        mean, interval, p_value = estimate_paired(differences, strata, 0.05 / len(others), reach)
        comparison = Comparison(
            first=first,
            second=second,
            metric=ours.pooled.headline,
            unit=ours.intervals.resampled,
            units=len(differences),
            difference=mean,
            interval=interval,
            p_value=p_value,
            simulated=ours.pooled.simulated or theirs.pooled.simulated,
        )
        comparisons.append(comparison)
    adjusted = _adjust_by_holm(np.array([each.p_value for each in comparisons]))
    return [each.updated(p_value=p) for each, p in zip(comparisons, adjusted.tolist(), strict=True)]


def estimate_paired(
    differences: Array, strata: Array, alpha: float = 0.05, reach: float = 1
) -> tuple[float, tuple[float, float], float]:
    """Return the mean difference, its interval and its two-sided p-value, by Student's t.

    Each stratum counts alike, as each class does in balanced accuracy. The standard error is
    widened for the training data that the folds share. If all differences are equal, the interval
    allows for unseen people who differ by `reach`.
    """
    groups = [differences[strata == name] for name in np.unique(strata)]
    if min(map(len, groups), default=0) < _FEWEST_IN_A_STRATUM:
        raise EegloomError("A comparison takes two people or more, and two of each class.")
    mean = float(np.mean([group.mean() for group in groups]))
    variances = np.array([group.var(ddof=1) / len(group) for group in groups]) / len(groups) ** 2
    error = FOLDS_INFLATION * np.sqrt(variances.sum()) + 1e-12
    freedom = min(map(len, groups)) - 1  # Welch's degrees of freedom are never fewer.
    # Where everyone differs alike, t is infinite, but chance gives that with some probability.
    p_value = max(2 * stats.t.sf(abs(mean) / error, freedom), 0.5 ** (len(differences) - 1))
    margin = float(stats.t.isf(alpha / 2, freedom) * error)
    if not np.ptp(differences):
        margin = bound_unseen_share(len(differences)) * (reach + abs(mean))
    return mean, (mean - margin, mean + margin), float(p_value)


def draw_comparisons(results: Mapping[str, CrossValidation], found: list[Comparison]) -> Figure:
    """Draw each unit's difference, and their mean with its interval."""
    ours = results[found[0].first]
    title = f"{ours.pooled.metric.title}: {escape_math(found[0].first)} minus each other"
    figure, axes = new_figure(title, "", "Difference")
    for place, each in enumerate(found):
        theirs = results[each.second].units
        differences = [unit.score - theirs[name].score for name, unit in ours.units.items()]
        spread = place + np.linspace(-0.3, 0.1, len(differences))
        labels = ("", "") if place else (each.unit.capitalize(), "Mean, 95% interval")
        axes.plot(spread, sorted(differences), ".", color="C0", label=labels[0])
        margin = each.interval[1] - each.difference
        axes.errorbar(place + 0.25, each.difference, margin, fmt="o", color="C1", label=labels[1])
    axes.axhline(0, color="grey", linestyle=":")
    axes.set_xticks(range(len(found)), [escape_math(each.second) for each in found])
    add_legend(axes)
    return figure


def _check_comparable(
    first: str, ours: CrossValidation, second: str, theirs: CrossValidation
) -> None:
    tasks = [f"'{r.pooled.label}' by {r.pooled.metric.name}" for r in (ours, theirs)]
    if tasks[0] != tasks[1]:
        raise EegloomError(f"{first} scores {tasks[0]}, but {second} {tasks[1]}.")
    people = [{row["subject"] for row in result.people} for result in (ours, theirs)]
    if unpaired := (people[0] ^ people[1]) or (ours.units.keys() ^ theirs.units.keys()):
        raise EegloomError(
            f"{first} and {second} did not test the same {ours.intervals.resampled}. Only one of "
            f"them has {format_list(sorted(unpaired), 5)}. Run both on the same recordings."
        )
    units = ours.units.items()
    if relabelled := [n for n, unit in units if unit.labels_hash != theirs.units[n].labels_hash]:
        raise EegloomError(
            f"{first} and {second} have other labels for {format_list(relabelled, 5)}, so they "
            "score different tasks. Run both with the same labels."
        )


def _adjust_by_holm(p_values: Array) -> Array:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(stepped.clip(max=1)[np.argsort(order)])
