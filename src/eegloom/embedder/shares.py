"""How much each view counts."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from eegloom.core.arrays import Array
from eegloom.metrics import Trials

# A few people say little about how views overlap, so that is only half believed.
_OVERLAP_TRUST = 0.5
_FEWEST_PEOPLE = 3
_MOST_FOLDS = 10


def weighed(trials: Sequence[Trials], people: Array, usual: Array, doubt: float) -> Array:
    """From the `usual` shares towards Fisher's, as far as those surely help people left out.

    Each view has its `trials`, and `people` says whose each probe is. The shares sum to 1. They
    move only if the square of the gain is over `doubt` times that of its standard error.
    """
    scores, genuine = np.stack([own.scores for own in trials], -1), trials[0].genuine
    folds, usual, gains = _folds(people), usual / usual.sum(), []
    for left_out in (folds == fold for fold in np.unique(folds)):
        fitted = _fisher(scores[~left_out], genuine[~left_out], usual)
        if _has_both(own := genuine[left_out]):
            before, after = (_separation(scores[left_out] @ w, own) for w in (usual, fitted))
            gains.append(after - before)
    if len(gains) < _FEWEST_PEOPLE or np.mean(gains) <= 0:
        return np.asarray(usual)
    noise_share = np.var(gains, ddof=1) / len(gains) / np.mean(gains) ** 2
    trust = max(0.0, 1 - doubt * float(noise_share))
    return np.asarray(usual + trust * (_fisher(scores, genuine, usual) - usual))


def _folds(people: Array) -> Array:
    """With too few people, stretches of time stand in for them."""
    names, numbers = np.unique(people, return_inverse=True)
    if len(names) >= _FEWEST_PEOPLE:
        return np.asarray(numbers % _MOST_FOLDS)
    return np.arange(len(people)) * _MOST_FOLDS // len(people)


def _fisher(scores: Array, genuine: Array, otherwise: Array) -> Array:
    """The weights, none negative, that best part genuine trials from the others."""
    if not _has_both(genuine):
        return otherwise
    gap = scores[genuine].mean(0) - scores[~genuine].mean(0)
    spread = np.atleast_2d(np.cov(scores[genuine].T) + np.cov(scores[~genuine].T))
    spread = _OVERLAP_TRUST * spread + np.diag((1 - _OVERLAP_TRUST) * spread.diagonal() + 1e-9)
    root = np.linalg.cholesky(spread)
    weights = nnls(root.T, np.linalg.solve(root, gap))[0]
    return np.asarray(weights / weights.sum()) if weights.any() else otherwise


def _separation(scores: Array, genuine: Array) -> float:
    true, false = scores[genuine], scores[~genuine]
    return float((true.mean() - false.mean()) / np.sqrt(true.var() + false.var() + 1e-12))


def _has_both(genuine: Array) -> bool:
    return bool(min(genuine.sum(), (~genuine).sum()) > 1)
