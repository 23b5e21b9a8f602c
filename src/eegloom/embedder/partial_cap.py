"""The vectors of windows in which some channels are missing or bad."""

from collections.abc import Callable

import numpy as np

from eegloom.core.arrays import Array, Network
from eegloom.metrics import normalise
from eegloom.preprocessing.quality.imputation import impute_channels
from eegloom.preprocessing.quality.interpolation import MAX_INTERPOLATED_SHARE

# Each imputation has a seed and a factor for its noise. Antithetic noise cancels in the mean.
_DRAWS_FOR_FEW_MISSING = ((0, 0.7), (0, -0.7))
_DRAWS_FOR_MANY_MISSING = ((0, 1.0), (1, 1.0), (2, 1.0), (3, 1.0))


def embed_with_imputation(
    signals: Array,
    network: Network,
    covariances: Callable[[], Array],
    rate_hz: int,
    discount: Callable[[Array, Array], Array] | None = None,
) -> Array:
    """Embed (window, channel, sample), in which missing channels are 0.

    A window that lacks some gets the mean vector of multiple imputations. `discount` then takes
    such vectors, with the mask of their missing channels, and removes what was imputed.
    """
    missing = np.asarray(~signals.any(axis=2))
    is_partial = missing.any(1) & ~missing.all(1)
    if not is_partial.any():
        return network(signals)
    rows, parts = [], []
    if not is_partial.all():
        rows.append(np.flatnonzero(~is_partial))
        parts.append(network(signals[~is_partial]))
    for lacking in np.unique(missing[is_partial], axis=0):
        rows.append(np.flatnonzero((missing == lacking).all(1)))
        lacks_many = lacking.mean() > MAX_INTERPOLATED_SHARE
        draws = _DRAWS_FOR_MANY_MISSING if lacks_many else _DRAWS_FOR_FEW_MISSING
        imputed = impute_channels(signals[rows[-1]], lacking, covariances(), rate_hz, draws)
        batches = np.array_split(np.concatenate(imputed), min(len(draws), len(rows[-1])))
        vectors = np.concatenate([network(batch) for batch in batches])
        vectors = vectors.reshape(*imputed.shape[:2], -1).mean(0)
        if discount:
            vectors = discount(vectors, lacking)
        parts.append(normalise(vectors))
    return np.concatenate(parts)[np.argsort(np.concatenate(rows))]
