"""A copy of an embedder whose decision is adapted to one person."""

import copy
from collections.abc import Sequence

import numpy as np

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.provenance import Provenance
from eegloom.embedder.network import Embedder
from eegloom.model.engines import EmbedderRunner
from eegloom.model.fingerprint import weights_of
from eegloom.model.results import Embeddings
from eegloom.targets.calibration import calibrate_decision


def calibrate_embedder(
    runner: EmbedderRunner,
    results: Sequence[Embeddings],
    unlabelled: bool,
    provenance: Provenance | None,
) -> Embedder:
    """Return an embedder with the same weights. The arguments are those of `Model.calibrate`."""
    if runner.engine == "int8":
        raise EegloomError("An int8 model cannot be calibrated. Load it with another engine.")
    if not all(_is_from(r, runner) for r in results):
        raise EegloomError("calibrate takes what this same model's embed or stream returned.")
    if not sum(len(result.start_s) for result in results):
        raise EegloomError("calibrate was given no window.")
    vectors = np.concatenate([result.embeddings for result in results])
    labels = None if unlabelled else np.concatenate([result.labels for result in results])

    embedder = copy.copy(runner.embedder)
    embedder.decision = calibrate_decision(runner.decision, vectors, labels)
    origin = embedder.config.provenance | (provenance or Provenance())
    origin |= Provenance(simulated=any(result.simulated for result in results))
    embedder.config = embedder.config.model_copy(update={"provenance": origin})
    if embedder.int8:
        log.info("The calibrated model has no int8 form.")
        embedder.int8 = None
    return embedder


def _is_from(result: object, runner: EmbedderRunner) -> bool:
    return isinstance(result, Embeddings) and weights_of(result.model or "") == runner.weights_hash
