"""95% intervals over a test's units, such as its people."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import ndtri, stdtrit

from eegloom.core.arrays import Array


def bootstrap_intervals(
    measure: Callable[[Array], Mapping[str, float]], units: int, resamples: int
) -> dict[str, tuple[float, float]]:
    """Return each metric's 95% cluster bootstrap interval. `measure` gets the units' draw counts.

    Percentile intervals are too narrow if the units are few. So they are expanded around the
    metric's value, by as much as Student's t widens the interval of a mean.
    """
    draws = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), resamples)
    resampled, intervals = [measure(counts) for counts in draws], {}
    freedom = max(units - 1, 1)
    widening = np.sqrt(units / freedom) * stdtrit(freedom, 0.975) / ndtri(0.975)
    for name, value in measure(np.ones(units)).items():
        values = [row[name] for row in resampled if np.isfinite(row[name])]
        if values and np.isfinite(value):
            below, above = widening * (np.percentile(values, [2.5, 97.5]) - value)
            if units == 2:  # Both may score on one side of their pooled value, which is no skew.
                above = max(-below, above)
                below = -above
            intervals[name] = float(value + min(below, 0)), float(value + max(above, 0))
    return intervals


def bound_unseen_share(units: float) -> float:
    """Return the largest share of a population that a sample may miss entirely.

    It is the upper end of Clopper and Pearson's 95% interval for 0 cases among `units`.
    """
    return float(1 - 0.025 ** (1 / units))
