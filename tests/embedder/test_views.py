import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm

from eegloom.embedder.covariance import Covariance
from eegloom.embedder.shares import weighed
from eegloom.embedder.spectrum import Bands
from eegloom.metrics import Trials
from tests.support import noise

SIGNALS = torch.from_numpy(noise(24 * 20, 4) / 100).float().view(20, 24, 800)


def test_the_covariance_view_is_the_square_root_of_a_whitened_covariance():
    view = Covariance(3, Bands(8, 75, 200))
    signals = torch.tensor([[1.0, 0, 0], [1, 0.3, 0], [0, 1, 5]]) @ SIGNALS[:, :3]
    view.fit([signals])
    alpha = view.bands.spectra(signals)[..., 7:12, :].flatten(2)
    relative = (view.mixing[2] @ alpha @ alpha.mT @ view.mixing[2].T).numpy()
    sizes = relative.trace(axis1=1, axis2=2)[:, None, None] / 3
    np.testing.assert_allclose((relative / sizes).mean(0), np.eye(3), atol=0.2)
    expected = 2 * sqrtm(relative[0] / sizes[0]) + np.log(sizes[0]) * np.eye(3)
    np.testing.assert_allclose(view(signals)[0, [12, 15, 17]], expected.diagonal(), atol=1e-3)


def test_a_dense_cap_is_cut_to_its_main_components_and_silence_stays_finite():
    view = Covariance(24, Bands(8, 40, 200))
    view.fit([SIGNALS])
    assert view(SIGNALS).shape == (20, 5 * 210)
    assert view(0 * SIGNALS).isfinite().all()


@pytest.mark.parametrize(("helped", "share"), [(range(8), 1), ([0], 0.2)])
def test_a_view_gains_weight_only_if_it_helps_most_people(helped, share):
    random, people = np.random.default_rng(0), np.repeat(np.arange(8), 50)
    genuine = people[:, None] == np.arange(8)
    gaps = 0.5, 4 * np.isin(people, helped)[:, None]
    trials = [Trials(random.normal(size=genuine.shape) + gap * genuine, genuine) for gap in gaps]
    assert weighed(trials, people, np.array([4, 1]))[1] == pytest.approx(share, abs=0.15)
