"""k-means in which each coordinate of each point has a weight of its own."""

import numpy as np

from eegloom.core.arrays import Array

_SEARCH_ELEMENTS = 2**19


def nearest(points: Array, weights: Array, centres: Array) -> Array:
    """Each (point, coordinate)'s centre, by weighted squared distance, in bounded memory."""
    terms = np.hstack([points * weights, np.broadcast_to(weights, points.shape)]).astype(np.float32)
    factors = np.hstack([2 * centres, -(centres**2)]).T.astype(np.float32)
    step = max(1, _SEARCH_ELEMENTS // len(centres))
    return np.concatenate(
        [(terms[at : at + step] @ factors).argmax(1) for at in range(0, len(terms), step)]
    )


def kmeans(points: Array, weights: Array, count: int, rounds: int) -> Array:
    """Return (centre, coordinate). The start is seeded, so the same data gives the same."""
    weights = np.broadcast_to(weights, points.shape)
    centres = points[
        np.random.default_rng(0).choice(len(points), count, replace=count > len(points))
    ]
    for _ in range(rounds):
        owners = nearest(points, weights, centres)
        sums, totals = (
            np.stack([np.bincount(owners, c, count) for c in v.T], 1)
            for v in (points * weights, weights)
        )
        centres = np.divide(sums, totals, out=centres.astype(float), where=totals > 0)
    return np.asarray(centres, np.float32)
