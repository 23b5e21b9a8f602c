"""The model and its baselines. Each baseline gets the model's windows and kind of readout."""

import copy
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from eegloom.core.arrays import Array, Network
from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.fitting.features import Extractor, WindowBatch, extract_features, extract_once
from eegloom.embedder.fitting.readout import fit_readout
from eegloom.embedder.fitting.trunks import SAMPLE_WINDOWS, TrunkExtractor, fit_trunks
from eegloom.embedder.network import Embedder
from eegloom.evaluation.systems.scoring import System
from eegloom.targets.baselines import Baseline
from eegloom.targets.decision import Decision
from eegloom.training.hardware import device_of, fitting_device


def fit_systems(
    embedder: Embedder, data: ReadoutData, *, with_untrained: bool = True
) -> Iterator[tuple[str, System]]:
    """Yield each system with its name. Baselines are fitted one at a time, to save memory."""
    decision, channels = embedder.decision, embedder.config.channels
    model = System.from_network(embedder.embed, channels, decision)
    yield "model", model
    if int8 := embedder.int8:
        network = partial(embedder.embed, engine=int8.embed)
        yield "int8", System.from_network(network, channels, int8.decision)
    if decision.rule.uses_neighbours:
        alone = replace(decision, rule=decision.rule.without_neighbours())
        yield "each_window_alone", model._replace(decision=alone)
    for name, baseline in data.target.baselines(data.training).items():
        yield name, on_equal_terms(embedder, *fit_baseline(baseline(embedder.config.signal), data))
    if with_untrained and embedder.trunks.trained:
        yield "untrained", on_equal_terms(embedder, *fit_untrained_network(embedder, data))
    for name, vector in data.target.constant_guesses().items():
        yield name, System.from_network(partial(_repeat, vector), channels, decision)


def on_equal_terms(embedder: Embedder, network: Network, decision: Decision) -> System:
    """Give another network the model's repair of bad channels, and its use of neighbours."""
    if embedder.decision.rule.uses_neighbours:
        decision = replace(decision, rule=embedder.decision.rule)
    return System.from_network(embedder.impute_for(network), embedder.config.channels, decision)


def fit_baseline(baseline: Baseline, data: ReadoutData) -> tuple[Network, Decision]:
    extractor = _BaselineExtractor(baseline)
    if not baseline.uses_labels:
        step = len(data.training) // SAMPLE_WINDOWS + 1
        extractor.fit(data, np.arange(0, len(data.training), step))
    readout, decision = fit_readout(extract_features(extractor, data), data, extractor)
    cleaning = data.training.cleaning

    def embed(signals: Array) -> Array:
        return readout.predict(
            extractor.transform(cleaning.apply(signals) if cleaning else signals)
        )

    return embed, decision


def fit_untrained_network(embedder: Embedder, data: ReadoutData) -> tuple[Network, Decision]:
    """Return the same network with all its weights random, and a readout fitted to that network."""
    device = device_of(embedder)
    torch.manual_seed(0)
    untrained = Embedder(embedder.config, embedder.custom_trunks).eval()
    untrained.cleaner, trunks = copy.deepcopy(embedder.cleaner), untrained.trunks
    fit_trunks(trunks, trunks.with_parameters, data.training)
    fixed = [name for name in trunks if name not in trunks.with_parameters]
    trunks.update({name: copy.deepcopy(embedder.trunks[name]) for name in fixed})
    extractor = TrunkExtractor(trunks.to(device), device)
    features = extract_features(extractor, data)
    untrained.readout, decision = fit_readout(features, data, extractor, fitting_device(device))
    return untrained.to(device).embed, decision


class _BaselineExtractor(Extractor):
    def __init__(self, baseline: Baseline) -> None:
        self.baseline, self.rows = baseline, {"features": baseline.rows}
        self.supervised = ["features"] if baseline.uses_labels else []

    def transform(self, signals: Array) -> dict[str, Array]:
        return {"features": self.baseline.transform(signals).astype(np.float32)}

    def extract(self, batch: WindowBatch, names: Collection[str]) -> dict[str, Tensor]:
        return {n: torch.from_numpy(v) for n, v in self.transform(batch.signals.numpy()).items()}

    def extract_supervised(self, data: ReadoutData, positions: Array) -> dict[str, Array]:
        self.fit(data, positions)
        return extract_once(self, data, list(self.supervised))

    def fit(self, data: ReadoutData, positions: Array) -> None:
        self.baseline.fit(data.batches(positions), data.labels[positions])


def _repeat(vector: Array, signals: Array) -> Array:
    return np.tile(vector, (len(signals), 1))
