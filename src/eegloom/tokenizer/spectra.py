"""The Fourier transform of one-second patches: what the tokenizer sees, and what it predicts."""

import torch
from torch import Tensor

_WINDOW_AXES = (1, 2, 3)


def patch_spectra(signals: Tensor, rate_hz: int) -> Tensor:
    """(window, channel, sample) to complex (window, channel, patch, bin), one bin a hertz."""
    return torch.as_tensor(torch.fft.rfft(signals.float().unflatten(-1, (-1, rate_hz))))


def two_sided(amplitude: Tensor) -> Tensor:
    """Add the negative frequencies, which LaBraM counts too: (..., 101) to (..., 200)."""
    return torch.cat([amplitude, amplitude[..., 1:-1].flip(-1)], dim=-1)


def standardised(amplitude: Tensor) -> Tensor:
    """Standardise (window, channel, patch, bin) over each window's two-sided spectra."""
    count = amplitude.shape[1] * amplitude.shape[2] * (amplitude.shape[3] - 1) * 2
    centred = amplitude - _two_sided_mean(amplitude)[:, None, None, None]
    variance = _two_sided_mean(centred.square()) * (count / (count - 1))
    return centred / variance.sqrt().clamp(min=1e-6)[:, None, None, None]


def amplitude_error(predicted: Tensor, true: Tensor) -> Tensor:
    """Each window's mean squared error over the two-sided spectrum. `true` is one-sided."""
    if predicted.shape[-1] > true.shape[-1]:
        return (predicted - two_sided(true)).square().mean(_WINDOW_AXES)
    return _two_sided_mean((predicted - true).square())


def phase_error(predicted: Tensor, spectra: Tensor) -> Tensor:
    """Each window's squared distance from `predicted` (..., bin, 2) to the phase's point on the
    unit circle. Bins count by their power, since a weak bin's phase is noise. No skill scores 1.
    """
    amplitude = spectra.abs()
    direction = torch.view_as_real(spectra) / amplitude.clamp(min=1e-9)[..., None]
    power = amplitude.square()
    error = (predicted - direction).square().sum(-1)
    return (power * error).sum(_WINDOW_AXES) / power.sum(_WINDOW_AXES).clamp(min=1e-12)


def _two_sided_mean(values: Tensor) -> Tensor:
    """Each window's. All bins but the first and the last count twice."""
    by_bin = values.mean((1, 2))
    return (2 * by_bin.sum(1) - by_bin[:, 0] - by_bin[:, -1]) / (2 * by_bin.shape[1] - 2)
