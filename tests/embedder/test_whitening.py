import numpy as np
import torch
from sklearn.covariance import ledoit_wolf

from eegloom.embedder.fusion import discriminant_shares
from eegloom.embedder.whitening import Whitening, shrunk_covariance
from eegloom.metrics import Trials


def test_shrinkage_is_scikit_learns():
    samples = np.random.default_rng(0).normal(size=(30, 50)) * np.arange(1, 51)
    samples -= samples.mean(0)
    np.testing.assert_allclose(
        shrunk_covariance(torch.from_numpy(samples)), ledoit_wolf(samples)[0]
    )


def test_whitening_evens_out_the_spread_within_labels():
    labels = np.arange(4000) % 4
    features = (
        np.random.default_rng(0).normal(size=(4000, 2)) @ [[3, 1], [0, 1]] + 9 * labels[:, None]
    )
    whitening = Whitening(2).fit(torch.from_numpy(features), labels)
    np.testing.assert_allclose(
        np.cov((features[::4] @ whitening.project.weight.numpy().T).T), np.eye(2), atol=0.1
    )


def test_constant_features_are_whitened_without_nan():
    features = torch.ones(4, 3)
    assert Whitening(3).fit(features, np.arange(4) % 2)(features).isfinite().all()


def test_a_view_counts_by_how_well_it_separates():
    random, genuine = np.random.default_rng(0), np.eye(60, dtype=bool)
    views = [
        Trials(random.normal(size=genuine.shape) + gap * genuine, genuine) for gap in (4, 2, -2)
    ]
    np.testing.assert_allclose(discriminant_shares(views), [2 / 3, 1 / 3, 0], atol=0.08)
