"""The Fourier transform of one-second patches: what the tokenizer sees, and what it predicts."""

import torch
from torch import Tensor

_WINDOW_AXES = (1, 2, 3)


def patch_spectra(signals: Tensor, rate_hz: int) -> Tensor:
    """(window, channel, sample) to complex (window, channel, patch, bin), one bin a hertz."""
    return torch.as_tensor(torch.fft.rfft(signals.float().unflatten(-1, (-1, rate_hz))))


def mirrored(amplitude: Tensor) -> Tensor:
    """Add the negative frequencies, which LaBraM counts too: (..., 101) to (..., 200)."""
    return torch.cat([amplitude, amplitude[..., 1:-1].flip(-1)], dim=-1)


def standardised(amplitude: Tensor) -> Tensor:
    """Standardise (window, channel, patch, bin) over each window's two-sided spectra."""
    deviation, mean = torch.std_mean(mirrored(amplitude), _WINDOW_AXES, keepdim=True)
    return (amplitude - mean) / deviation.clamp(min=1e-6)


def amplitude_error(predicted: Tensor, true: Tensor) -> Tensor:
    """Each window's mean squared error over the two-sided spectrum."""
    return mirrored((predicted - true).square()).mean(_WINDOW_AXES)


def phase_error(predicted: Tensor, spectra: Tensor) -> Tensor:
    """Each window's squared distance from `predicted` (..., bin, 2) to the phase's point on the
    unit circle. Bins count by their power, since a weak bin's phase is noise. No skill scores 1.
    """
    amplitude = spectra.abs()
    direction = torch.view_as_real(spectra) / amplitude.clamp(min=1e-9)[..., None]
    power = amplitude.square()
    error = (predicted - direction).square().sum(-1)
    return (power * error).sum(_WINDOW_AXES) / power.sum(_WINDOW_AXES).clamp(min=1e-12)
