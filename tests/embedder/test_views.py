import numpy as np
import pytest
import torch

from eegloom.embedder.covariance import Covariance, logarithm
from eegloom.embedder.shares import weighed
from eegloom.metrics import Trials
from tests.support import noise

SIGNALS = torch.from_numpy(noise(24 * 20, 4) / 100).float().view(20, 24, 800)


def test_the_logarithm_is_that_of_the_eigenvalues():
    axes = torch.linalg.qr(SIGNALS[0, :5, :5])[0]
    values = torch.tensor([900, 40, 1, 1, 0.2])
    found = logarithm(axes * values @ axes.T)
    torch.testing.assert_close(found, axes * values.log() @ axes.T, atol=5e-3, rtol=0)


def test_the_covariance_view_is_centred_on_training_however_its_channels_are_mixed():
    view = Covariance(3, 75, 200)
    signals = torch.tensor([[1.0, 0, 0], [1, 0.3, 0], [0, 1, 5]]) @ SIGNALS[:, :3]
    assert view(signals).mean(0).abs().max() > 3
    view.fit(signals.split(7))
    assert view(signals).mean(0).abs().max() < 0.3


def test_a_dense_cap_is_cut_to_its_main_components_and_silence_stays_finite():
    view = Covariance(24, 40, 200)
    view.fit([SIGNALS])
    assert view(SIGNALS).shape == (20, 6 * 210)
    assert view(0 * SIGNALS).isfinite().all()


@pytest.mark.parametrize(("helped", "share"), [(range(8), 1), ([0], 0.2)])
def test_a_view_gains_weight_only_if_it_helps_most_people(helped, share):
    random, people = np.random.default_rng(0), np.repeat(np.arange(8), 50)
    genuine = people[:, None] == np.arange(8)
    gaps = 0.5, 4 * np.isin(people, helped)[:, None]
    trials = [Trials(random.normal(size=genuine.shape) + gap * genuine, genuine) for gap in gaps]
    assert weighed(trials, people, np.array([4, 1]), doubt=2)[1] == pytest.approx(share, abs=0.15)
