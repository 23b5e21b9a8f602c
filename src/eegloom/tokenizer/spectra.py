"""The Fourier transform of one-second patches: what the tokenizer sees, and what it predicts."""

import torch
from torch import Tensor

_WINDOW_AXES = (1, 2, 3)


def patch_spectra(signals: Tensor, rate_hz: int) -> Tensor:
    """Transform (window, channel, sample) to complex (window, channel, patch, bin of 1 Hz)."""
    return torch.as_tensor(torch.fft.rfft(signals.float().unflatten(-1, (-1, rate_hz))))


def two_sided(amplitude: Tensor) -> Tensor:
    """Add the negative frequencies, as LaBraM does. At 200 Hz, (..., 101) becomes (..., 200)."""
    return torch.cat([amplitude, amplitude[..., 1:-1].flip(-1)], dim=-1)


def standardise(amplitude: Tensor) -> Tensor:
    """Standardise (window, channel, patch, bin) over each window's two-sided spectra."""
    count = amplitude.shape[1] * amplitude.shape[2] * (amplitude.shape[3] - 1) * 2
    centred = amplitude - _two_sided_mean(amplitude)[:, None, None, None]
    variance = _two_sided_mean(centred.square()) * (count / (count - 1))
    return centred / variance.sqrt().clamp(min=1e-6)[:, None, None, None]


def amplitude_error(predicted: Tensor, true: Tensor) -> Tensor:
    """Return each window's mean squared error over the two-sided spectrum, as (window,).

    Both are (window, channel, patch, bin). `true` is one-sided, and `predicted` may be either.
    """
    if predicted.shape[-1] > true.shape[-1]:
        return (predicted - two_sided(true)).square().mean(_WINDOW_AXES)
    return _two_sided_mean((predicted - true).square())


def phase_error(predicted: Tensor, spectra: Tensor) -> Tensor:
    """Return each window's mean squared distance to the true phase on the unit circle.

    `spectra` is complex (window, channel, patch, bin), and `predicted` has a last axis more, for
    cosine and sine. Bins are weighted by their power, since a weak bin's phase is noise. Predicting
    the circle's centre, which says nothing, scores 1.
    """
    amplitude = spectra.abs()
    direction = torch.view_as_real(spectra) / amplitude.clamp(min=1e-9)[..., None]
    power = amplitude.square()
    error = (predicted - direction).square().sum(-1)
    return (power * error).sum(_WINDOW_AXES) / power.sum(_WINDOW_AXES).clamp(min=1e-12)


def _two_sided_mean(values: Tensor) -> Tensor:
    """Return each window's mean, in which all bins but the first and the last count twice."""
    by_bin = values.mean((1, 2))
    return (2 * by_bin.sum(1) - by_bin[:, 0] - by_bin[:, -1]) / (2 * by_bin.shape[1] - 2)
