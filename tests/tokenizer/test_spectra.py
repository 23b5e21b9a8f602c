import math

import numpy as np
import pytest
import torch

from eegloom.tokenizer import spectra

SIGNALS = torch.randn(2, 3, 400, generator=torch.Generator().manual_seed(0))


def test_amplitude_is_the_full_fft_standardised_over_the_window():
    full = np.abs(np.fft.fft(SIGNALS.numpy().reshape(2, 3, 2, 200)))
    full = (full - full.mean((1, 2, 3), keepdims=True)) / full.std((1, 2, 3), ddof=1, keepdims=True)
    ours = spectra.standardise(spectra.patch_spectra(SIGNALS, 200).abs())
    np.testing.assert_allclose(spectra.two_sided(ours), full, atol=1e-4)
    np.testing.assert_allclose(
        spectra.amplitude_error(ours * 0, ours), (full**2).mean((1, 2, 3)), 1e-4
    )


@pytest.mark.parametrize(
    ("angle", "error"), [(math.pi - 0.01, 0), (0.01 - math.pi, 0.0004), (0, 4)]
)
def test_phase_error_respects_the_circle(angle, error):
    true = torch.polar(torch.ones(1, 1, 1, 1), torch.tensor(math.pi - 0.01))
    predicted = torch.tensor([math.cos(angle), math.sin(angle)])
    assert spectra.phase_error(predicted, true).item() == pytest.approx(error, abs=2e-4)
