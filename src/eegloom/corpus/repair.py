"""A missing or flat channel, told from the others by how they varied together in training."""

from collections.abc import Iterable

import numpy as np

from eegloom.core.arrays import Array

MAX_INTERPOLATED_SHARE = 0.25
"""With more of the channels gone, the rest say too little."""


def channel_covariance(batches: Iterable[Array]) -> Array:
    """From (window, channel, sample). Each window counts alike, however large its artefacts."""
    total, count = np.zeros(()), np.zeros(())
    for signals in batches:
        products = signals @ signals.swapaxes(1, 2)
        power = products.diagonal(axis1=1, axis2=2)
        alive = (power > 0).astype(float)
        level = power.sum(1) / np.maximum(alive.sum(1), 1) + 1e-20
        total, count = total + (products / level[:, None, None]).sum(0), count + alive.T @ alive
    return np.asarray(total / np.maximum(count, 1))


def interpolate_channels(signals: Array, covariance: Array) -> Array:
    """Fill in the all-zero channels of (window, channel, sample), in place, by regression."""
    gone = np.asarray(~signals.any(axis=2))
    mendable = gone.any(axis=1) & (gone.mean(axis=1) <= MAX_INTERPOLATED_SHARE)
    for pattern in np.unique(gone[mendable], axis=0):
        known = covariance[np.ix_(~pattern, ~pattern)]
        weights = np.linalg.solve(
            known + 1e-3 * np.eye(len(known)), covariance[np.ix_(~pattern, pattern)]
        )
        for window in np.flatnonzero((gone == pattern).all(axis=1)):
            signals[window, pattern] = weights.T @ signals[window, ~pattern]
    return signals
