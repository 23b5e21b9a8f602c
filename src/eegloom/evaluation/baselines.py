"""The classical features that a learned embedder has to beat."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.signal import welch

from eegloom.corpus.store import Corpus

_BAND_HZ = slice(1, 45)
_POWER_FLOOR_UV2 = 1e-9


def log_spectra(corpus: Corpus, channels: Sequence[str]) -> torch.Tensor:
    """Welch's log power of each channel from 1 to 44 Hz: (window, channel x hertz)."""
    scale, rate_hz = corpus.settings.scale_uv, corpus.settings.rate_hz
    powers = (
        welch(b * scale, rate_hz, nperseg=rate_hz)[1][..., _BAND_HZ]
        for b in corpus.batches(channels)
    )
    return torch.cat([torch.from_numpy(np.log(p + _POWER_FLOOR_UV2)).flatten(1) for p in powers])
