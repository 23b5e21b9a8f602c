"""What a learned embedder has to beat, fitted on the windows that its own whitening saw."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.signal import welch

from eegloom.core.arrays import Array, Network
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.store import Corpus
from eegloom.embedder.covariance import MAX_COMPONENTS
from eegloom.embedder.network import Embedder
from eegloom.embedder.scoring import Embedded
from eegloom.embedder.whitening import Whitening

_POWER_FLOOR_UV2 = 1e-9
_BANDS_HZ = ((1, 4), (4, 8), (8, 13), (13, 30), (30, 45))
_MEAN_WINDOWS = 500
_RIDGE_FOR_CLASSES = 10  # Without it, they would learn the training people by heart.


def log_spectra(embedder: Embedder, training: Corpus) -> Network:
    """Welch's log power of each channel from 1 to 44 Hz."""
    scale, rate_hz = training.settings.scale_uv, training.settings.rate_hz

    def features(signals: Array) -> Array:
        power = welch(signals * scale, rate_hz, nperseg=rate_hz)[1][..., 1:45]
        return np.asarray(np.log(power + _POWER_FLOOR_UV2).reshape(len(signals), -1))

    return _whitened(features, embedder, training)


def tangent_space(embedder: Embedder, training: Corpus) -> Network:
    """Five bands' covariances, each in the tangent space at its log-Euclidean mean in training."""
    axes = np.linalg.eigh(embedder.covariance.cpu().numpy())[1][:, -MAX_COMPONENTS:].T
    batches = training.at_most(_MEAN_WINDOWS).batches(embedder.config.channels)
    sample = np.concatenate([_covariances(axes @ batch, training.settings) for batch in batches])
    root = _applied(lambda values: np.exp(-values / 2), _applied(np.log, sample).mean(0))
    rows, columns = np.triu_indices(len(axes))

    def features(signals: Array) -> Array:
        logs = _applied(np.log, root @ _covariances(axes @ signals, training.settings) @ root)
        entries = logs[..., rows, columns] * np.where(rows == columns, 1, 2**0.5)
        return np.asarray(entries.reshape(len(signals), -1), np.float32)

    return _whitened(features, embedder, training)


def untrained(embedder: Embedder, training: Corpus, validation: Corpus) -> Network:
    """The same network with random weights, the tokenizer's too. Closed forms are fitted."""
    torch.manual_seed(0)
    twin = Embedder(embedder.config, embedder.own_trunks).to(embedder.covariance.device).eval()
    twin.trunks.update({n: v for n, v in embedder.trunks.items() if n not in twin.trunks.learned})
    twin.fusion.cpu().fit(embedder.protocol, twin.trunks.see(training), twin.trunks.see(validation))
    return twin.to(embedder.covariance.device).vectors


def _whitened(features: Network, embedder: Embedder, training: Corpus) -> Network:
    seen = torch.from_numpy(Embedded.by(features, training, embedder.config.channels).vectors)
    ridge = 0 if embedder.protocol.of_people else _RIDGE_FOR_CLASSES
    whiten = Whitening(seen.shape[1]).fit(seen, training.labels(embedder.config.label), ridge=ridge)
    return lambda signals: whiten.forward(torch.from_numpy(features(signals)).float()).numpy()


def _covariances(signals: Array, settings: PreprocessSettings) -> Array:
    """(window, band, channel, channel), with a ridge that keeps them invertible."""
    spectra = np.fft.rfft(signals * settings.scale_uv, norm="forward").astype(complex)
    bands: Sequence[Array] = [
        spectra[..., low * settings.window_s : high * settings.window_s] for low, high in _BANDS_HZ
    ]
    products = np.stack([(band @ band.conj().mT).real for band in bands], axis=1)
    level = products.diagonal(axis1=2, axis2=3).mean(-1)[..., None, None]
    return np.asarray(products + (1e-3 * level + _POWER_FLOOR_UV2) * np.eye(signals.shape[1]))


def _applied(function: Callable[[Array], Array], symmetric: Array) -> Array:
    values, vectors = np.linalg.eigh(symmetric)
    return np.asarray((vectors * function(values)[..., None, :]) @ vectors.mT)
