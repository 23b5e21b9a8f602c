"""The systems that are scored side by side: the model, and the baselines that it has to beat."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from eegloom.core.arrays import Array, Network
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting import ReadoutData, fit_trunks
from eegloom.embedder.network import Embedder
from eegloom.embedder.readout import READOUTS
from eegloom.nn.signal import SignalInfo
from eegloom.targets.base import Outcome, WindowVectors
from eegloom.targets.baselines import Baseline
from eegloom.targets.decision import Decision
from eegloom.training.hardware import device_of


class System(NamedTuple):
    embed: Network
    """From (window, channel, sample) to (window, dimension)."""
    decision: Decision | None = None
    """Without saved rules, the target fits its own on the training windows."""


def list_systems(embedder: Embedder, data: ReadoutData) -> Iterator[tuple[str, System]]:
    """Yield each system with its name. Baselines are fitted in turn, so that one is in memory."""
    yield "model", System(embedder.embed, embedder.decision)
    if embedder.int8:
        yield "int8", System(embedder.int8.embed, embedder.int8.decision)
    for name, baseline in data.target.baselines.items():
        yield name, fit_baseline(baseline, embedder.config.signal, data)
    if embedder.trunks.trained:
        yield "untrained", fit_untrained_twin(embedder, data)


def score_system(system: System, data: ReadoutData, test: Corpus) -> tuple[Outcome, WindowVectors]:
    """Return a system's answers for the test windows, and its vectors of them."""
    reference = data.target.reference_windows(data.training, test)
    test_vectors = WindowVectors.compute(system.embed, test, data.channels)
    reference_vectors = WindowVectors.compute(system.embed, reference, data.channels)
    return data.target.score_test(test_vectors, reference_vectors, system.decision), test_vectors


def fit_baseline(baseline: Baseline, signal: SignalInfo, data: ReadoutData) -> System:
    """Give a baseline's features the model's own readout, fitted on the model's own windows."""
    extract = baseline(signal, data.training)
    tables = np.concatenate([extract(batch) for batch in data.batches()])
    features, rows = tables.reshape(len(tables), -1), tables.shape[1]
    classes = len(set(data.training.labels(data.target.label)))
    new_readout = READOUTS[data.target.readout]
    readout = new_readout({"features": features.shape[1]}, {"features": rows}, classes)
    data.fit(readout, {"features": features})

    def embed(signals: Array) -> Array:
        return readout.predict({"features": extract(signals).reshape(len(signals), -1)})

    return System(embed)


def fit_untrained_twin(embedder: Embedder, data: ReadoutData) -> System:
    """Return the same network with random weights, the tokenizer's too, and a readout for those."""
    device = device_of(embedder)
    torch.manual_seed(0)
    twin = Embedder(embedder.config, embedder.custom_trunks).eval()
    trunks = twin.trunks
    fit_trunks(trunks, trunks.trained, data.training)
    trunks.update({name: embedder.trunks[name] for name in trunks if name not in trunks.trained})
    data.fit(twin.readout, data.extract(trunks.to(device), trunks, device))
    return System(twin.to(device).embed)
