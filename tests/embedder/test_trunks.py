import pytest
import torch

from eegloom.embedder.trunks import TRUNKS, SignalInfo, TrunkConfig, choose_trunks
from eegloom.embedder.trunks.covariance import Covariance, matrix_logarithm
from tests.support import noise

SIGNALS = torch.from_numpy(noise(24 * 20, 4) / 100).float().view(20, 24, 800)


def signal_of(channels, samples=800):
    return SignalInfo(200, samples, tuple(f"E{number}" for number in range(channels)))


@pytest.mark.parametrize("samples", [160, 800])
@pytest.mark.parametrize("name", sorted(TRUNKS.keys() - {"tokenizer"}))
def test_a_trunk_needs_only_the_signals_description_and_treats_each_window_alone(name, samples):
    trunk = TRUNKS[name](signal_of(3, samples), TrunkConfig(names=(name,))).eval()
    signals = SIGNALS[:, :3, :samples]
    trunk.fit([signals])
    features = trunk(signals)
    assert (features.ndim, features.shape[1] % trunk.rows) == (2, 0)
    torch.testing.assert_close(trunk(signals[:1]), features[:1], atol=1e-3, rtol=1e-3)
    assert trunk(0 * signals).isfinite().all()


@pytest.mark.parametrize("samples", [160, 240, 380])
def test_the_end_of_a_window_counts_whatever_its_length(samples):
    trunk = TRUNKS["amplitude"](signal_of(3, samples), TrunkConfig(names=()))
    quiet, loud = SIGNALS[:, :3, :samples], SIGNALS[:, :3, :samples].clone()
    loud[..., -25:] *= 100
    assert (trunk(loud) - trunk(quiet)).mean() > 0.5


def test_a_name_brings_its_companions_unless_one_channel_is_too_few_for_them():
    assert choose_trunks(["covariance", "time"], phase=True, channels=3) == (
        "time",
        "dynamics",
        "covariance",
    )
    assert choose_trunks(["spectrum"], phase=False, channels=1) == (
        "spectrum",
        "amplitude",
        "covariance",
    )


def test_the_logarithm_is_that_of_the_eigenvalues():
    axes = torch.linalg.qr(SIGNALS[0, :5, :5])[0]
    values = torch.tensor([900, 40, 1, 1, 0.2])
    found = matrix_logarithm(axes * values @ axes.T)
    torch.testing.assert_close(found, axes * values.log() @ axes.T, atol=5e-3, rtol=0)


def test_the_covariance_trunk_is_centred_on_training_however_its_channels_are_mixed():
    trunk = Covariance(signal_of(3), 75)
    signals = torch.tensor([[1.0, 0, 0], [1, 0.3, 0], [0, 1, 5]]) @ SIGNALS[:, :3]
    assert trunk(signals).mean(0).abs().max() > 3
    trunk.fit(signals.split(7))
    assert trunk(signals).mean(0).abs().max() < 0.3


def test_a_dense_cap_is_cut_to_its_main_components_and_silence_stays_finite():
    trunk = Covariance(signal_of(24), 40)
    trunk.fit([SIGNALS])
    assert trunk(SIGNALS).shape == (20, 6 * 210)
    assert trunk(0 * SIGNALS).isfinite().all()
