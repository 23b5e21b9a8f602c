"""The second step of every fit: from features to a fitted readout and its decision."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.fitting.features import Extractor, extract_chunks, extract_features
from eegloom.embedder.fitting.held_out import answer_held_out
from eegloom.embedder.readouts import READOUTS, Features, Readout
from eegloom.embedder.readouts.aligned import AlignedReadout
from eegloom.targets.base import WindowVectors
from eegloom.targets.decision import Decision


def fit_readout(
    features: Features, data: ReadoutData, extractor: Extractor, device: torch.device | None = None
) -> tuple[Readout, Decision]:
    """Fit a new readout of the target's kind. The model makes the same two calls as it trains."""
    widths = {name: features[name].shape[-1] for name in extractor.rows}
    outputs = data.target.count_outputs(data.training)
    readout = READOUTS[data.target.readout](widths, extractor.rows, outputs).to(device)
    readout.fit(features, data.labels, data.groups, data.folds)
    return finish_readout(readout, features, data, extractor)


@torch.no_grad()
def finish_readout(
    readout: Readout,
    features: Features,
    data: ReadoutData,
    extractor: Extractor,
    deploy: Callable[[Readout, Features], Readout] = lambda readout, _: readout,
) -> tuple[Readout, Decision]:
    """Fit the decision, and refit a cross-validated readout on all the windows that it may use.

    The decision comes from the last fit that has not seen validation. `deploy` turns a readout
    into the form that will be used, such as int8.
    """

    def decide() -> Decision:
        return data.target.fit_decision(*predict_splits(deploy(readout, features), features, data))

    decision = None
    if data.is_refitted:
        decision, means = decide(), None
        if isinstance(readout, AlignedReadout):
            means = readout.search_alignment(features, data.labels, data.groups, data.folds)
        supervised = extract_features(extractor, data, extractor.supervised, [data.refitted])
        features = {**features, **supervised}
        readout.refit(features, data.labels, data.refitted)
        if isinstance(readout, AlignedReadout) and means is not None:
            readout.fit_alignment(features, data.labels, data.groups, data.refitted)
            decision = replace(decision, rule=decision.rule.with_alignment(means))
    if parts := data.full_parts:
        labels = np.concatenate([part.labels for part in parts])
        readout.refit_on_chunks(extract_chunks(extractor, parts, data.channels), labels)
    answer = partial(answer_held_out, readout, features, data, extractor)
    decision = data.target.fit_on_runs(decision or decide(), data.training, answer)
    return deploy(readout, features), decision


def predict_splits(
    readout: Readout, features: Features, data: ReadoutData
) -> tuple[WindowVectors, WindowVectors]:
    """Return the vectors of the training windows, and those of the validation windows."""
    count = len(data.training) + len(data.validation)
    vectors = readout.predict({name: values[..., :count, :] for name, values in features.items()})
    training, validation = np.split(vectors, [len(data.training)])
    return WindowVectors(data.training, training), WindowVectors(data.validation, validation)
