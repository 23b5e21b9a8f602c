"""Smoothing by a hidden Markov model, for classes that last, such as sleep stages.

The classes are its states. The classifier's probabilities assume uniform class priors, and so serve
as emission likelihoods. Rabiner (1989), Proceedings of the IEEE 77:257.
"""

import numpy as np

from eegloom.core.arrays import Array
from eegloom.metrics import confusion


def find_followers(start_s: Array, window_s: float, recordings: Array | None = None) -> Array:
    """Return whether each window follows the one before it, with no room for another between.

    A labelled interval ends with less than a window left over. A break there would tell the chain
    where the class changes.
    """
    steps_s = np.diff(start_s, prepend=-np.inf)
    follows = (steps_s > 0) & (steps_s < 1.999 * window_s)
    if recordings is not None:
        follows[1:] &= recordings[1:] == recordings[:-1]
    return np.asarray(follows)


def count_transitions(labels: Array, follows: Array, classes: int) -> Array:
    """Return the (from, to) transition probabilities of class numbers, with add-one smoothing."""
    later = np.flatnonzero(follows)
    counts = 1 + confusion(labels[later - 1], labels[later], classes)
    return np.asarray(counts / counts.sum(1, keepdims=True))


def smooth(probabilities: Array, follows: Array, transitions: Array) -> Array:
    """Return each window's probabilities given its unbroken run, by the forward-backward algorithm.

    The result still assumes uniform class priors, so an isolated window is unchanged.
    """
    prior = np.linalg.matrix_power(transitions, 2**20).mean(0)
    forward, backward = probabilities.astype(float), np.ones(probabilities.shape)
    for window in range(len(forward)):
        forward[window] *= forward[window - 1] @ transitions if follows[window] else prior
        forward[window] /= forward[window].sum()
    for window in np.flatnonzero(follows)[::-1]:
        message = transitions @ (probabilities[window] * backward[window])
        backward[window - 1] = message / message.sum()
    posterior = forward * backward / prior
    return np.asarray(posterior / posterior.sum(1, keepdims=True))
