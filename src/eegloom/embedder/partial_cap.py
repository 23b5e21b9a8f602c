"""The vectors of windows that lack more channels than can be interpolated."""

from collections.abc import Callable

import numpy as np

from eegloom.core.arrays import Array, Network
from eegloom.corpus.imputation import impute_channels
from eegloom.corpus.repair import MAX_INTERPOLATED_SHARE

_DRAWS = 4


def embed_any_cap(
    signals: Array,
    network: Network,
    covariances: Callable[[], Array],
    rate_hz: int,
    discount: Callable[[Array, Array], Array],
) -> Array:
    """Embed (window, channel, sample), in which missing channels are 0.

    A window that lacks many gets the mean vector of several guesses at them. `discount` then takes
    such vectors, with the mask of their missing channels, and drops what the guesses put in.
    """
    missing = np.asarray(~signals.any(axis=2))
    is_partial = (missing.mean(1) > MAX_INTERPOLATED_SHARE) & ~missing.all(1)
    if not is_partial.any():
        return network(signals)
    rows, parts = [], []
    if not is_partial.all():
        rows.append(np.flatnonzero(~is_partial))
        parts.append(network(signals[~is_partial]))
    for lacking in np.unique(missing[is_partial], axis=0):
        rows.append(np.flatnonzero((missing == lacking).all(1)))
        guesses = (
            impute_channels(signals[rows[-1]], lacking, covariances(), rate_hz, draw)
            for draw in range(_DRAWS)
        )
        vectors = discount(np.mean([network(guess) for guess in guesses], axis=0), lacking)
        parts.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))
    return np.concatenate(parts)[np.argsort(np.concatenate(rows))]
