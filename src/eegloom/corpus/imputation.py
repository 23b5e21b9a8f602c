"""Making up the channels of a window that lacks too many to interpolate.

Regression alone gives them nothing of their own. Such a window is unlike any real one, above all in
its covariance, and a decoder falls to chance. So each gets noise too, which stands for the part
that the other channels cannot predict.
"""

from collections.abc import Iterable

import numpy as np
from scipy import fft

from eegloom.core.arrays import Array
from eegloom.corpus.repair import average_products, regress_missing, sum_products

BAND_STARTS_HZ = (0, 1, 2, 4, 6, 8, 10, 13, 16, 20, 25, 30, 37, 45, 55, 65, 80)


def band_covariances(batches: Iterable[Array], rate_hz: int) -> Array:
    """Return the (band, channel, channel) covariances of batches of (window, channel, sample)."""

    def sum_by_band(signals: Array) -> Array:
        spectra, bands = fft.dct(signals, norm="ortho"), _bands(signals.shape[-1], rate_hz)
        return np.stack([sum_products(spectra[..., band]) for band in bands], axis=1)

    return average_products(map(sum_by_band, batches))


def impute_channels(
    signals: Array, lacking: Array, covariances: Array, rate_hz: int, draw: int
) -> Array:
    """Return (window, channel, sample) with a plausible signal in the `lacking` channels.

    Each `draw` gives other noise. It is the same for all windows, but as loud as each of them is
    at each frequency, so a window's result depends on no other window.
    """
    from scipy.ndimage import uniform_filter1d  # Few uses of a model need it.

    spectra, present = fft.dct(signals, norm="ortho"), ~lacking
    samples = spectra.shape[-1]
    noise = np.random.default_rng(draw).normal(size=(lacking.sum(), samples))
    power = np.square(spectra[:, present]).mean(1, keepdims=True)
    loudness = np.sqrt(uniform_filter1d(power, max(1, 2 * samples // rate_hz)).clip(min=0))
    for band, covariance in zip(_bands(samples, rate_hz), covariances, strict=True):
        weights = regress_missing(covariance, lacking)
        unexplained = covariance[lacking][:, lacking] - weights @ covariance[present][:, lacking]
        values, vectors = np.linalg.eigh(
            unexplained / (covariance.diagonal()[present].mean() + 1e-9)
        )
        own = vectors * np.sqrt(values.clip(min=0)) @ vectors.T @ noise[:, band]
        spectra[:, lacking, band] = weights @ spectra[:, present, band] + own * loudness[..., band]
    return np.asarray(fft.idct(spectra, norm="ortho"), np.float32)


def _bands(samples: int, rate_hz: int) -> list[slice]:
    """Return each band's terms of a cosine transform. A short window leaves some with none."""
    starts = [round(2 * hz * samples / rate_hz) for hz in BAND_STARTS_HZ]
    return [slice(*ends) for ends in zip(starts, [*starts[1:], None], strict=True)]
