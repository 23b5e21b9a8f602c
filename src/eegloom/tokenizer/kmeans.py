"""k-means in which each coordinate of each point has a weight in the distance."""

import numpy as np

from eegloom.core.arrays import Array

_SCORES_PER_CHUNK = 2**19


def nearest_centres(points: Array, weights: Array, centres: Array) -> Array:
    """Return the index of the centre nearest to each point, by weighted squared distance.

    `points` is (point, coordinate), `weights` broadcasts to it, and `centres` is
    (centre, coordinate). The search runs in chunks, so its memory is bounded.
    """
    # The least sum of w(x - c)² is the greatest sum of 2wxc - wc², which is one matrix product.
    terms = np.hstack([points * weights, np.broadcast_to(weights, points.shape)]).astype(np.float32)
    factors = np.hstack([2 * centres, -(centres**2)]).T.astype(np.float32)
    size = max(1, _SCORES_PER_CHUNK // len(centres))
    chunks = [terms[start : start + size] for start in range(0, len(terms), size)]
    return np.concatenate([(chunk @ factors).argmax(1) for chunk in chunks])


def kmeans(points: Array, weights: Array, count: int, rounds: int) -> Array:
    """Cluster (point, coordinate) into `count` centres. The same data gives the same centres."""
    weights = np.broadcast_to(weights, points.shape)
    first_points = np.random.default_rng(0).choice(len(points), count, replace=count > len(points))
    centres = points[first_points]
    for _ in range(rounds):
        clusters = nearest_centres(points, weights, centres)
        sums = _sum_by_cluster(points * weights, clusters, count)
        total_weights = _sum_by_cluster(weights, clusters, count)
        # A centre with no points stays where it is.
        centres = np.divide(sums, total_weights, out=centres.astype(float), where=total_weights > 0)
    return np.asarray(centres, np.float32)


def _sum_by_cluster(values: Array, clusters: Array, count: int) -> Array:
    """Sum (point, coordinate) into (cluster, coordinate)."""
    return np.stack([np.bincount(clusters, column, count) for column in values.T], axis=1)
