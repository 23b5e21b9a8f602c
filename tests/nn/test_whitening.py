import numpy as np
import torch
from sklearn.covariance import ledoit_wolf

from eegloom.nn.whitening import Whitening, shrunk_covariance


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
    whitened = whitening.project(whitening.squash(torch.as_tensor(features).float()))
    within = np.mean([np.cov(whitened[label::4].T.numpy()) for label in range(4)], axis=0)
    np.testing.assert_allclose(within, np.eye(2), atol=0.1)


def test_constant_features_are_whitened_without_nan():
    features = torch.ones(4, 3)
    assert Whitening(3).fit(features, np.arange(4) % 2)(features).isfinite().all()


def test_a_table_of_features_is_whitened_better_from_few_windows():
    torch.manual_seed(0)
    mixing = torch.kron(
        torch.eye(8) + 0.3 * torch.randn(8, 8), torch.eye(10) + 0.3 * torch.randn(10, 10)
    )
    few, many = (torch.randn(count, 80) @ mixing for count in (40, 2000))
    spreads = [
        Whitening(80).fit(few, np.zeros(40), rows=rows)(many).T.cov().square().sum()
        for rows in (1, 8)
    ]
    assert spreads[1] < 0.8 * spreads[0]
