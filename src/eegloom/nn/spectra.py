"""A Fourier transform that is quick in torch and in ONNX Runtime."""

import torch
from torch import Tensor


def fourier(segments: Tensor, bins: slice = slice(None)) -> Tensor:
    """Transform (..., sample) to (..., bin, 2), with real and imaginary values on the last axis."""
    if not torch.compiler.is_exporting():
        return torch.view_as_real(torch.fft.rfft(segments)[..., bins])
    # A matrix product is faster than ONNX Runtime's transform, unless the length is a power of two.
    length = segments.shape[-1]
    turns = (torch.arange(length)[:, None] * torch.arange(length // 2 + 1)[bins]) % length
    angles = turns.float() * (-2 * torch.pi / length)
    basis = torch.stack([angles.cos(), angles.sin()], dim=-1).flatten(1)
    return torch.unflatten(segments @ basis, -1, (-1, 2))


def magnitude(spectra: Tensor) -> Tensor:
    """Return the magnitude of (..., 2) real and imaginary values, as (...).

    torch's complex numbers are slower, and do not export to ONNX.
    """
    squares = spectra.square()
    return (squares[..., 0] + squares[..., 1]).sqrt()
