"""Adapting an embedder's decision to one person, and keeping that from being overwritten."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.provenance import Provenance
from eegloom.embedder.config import EmbedderConfig
from eegloom.embedder.network import Embedder
from eegloom.model.engines import EmbedderRunner, weights_of
from eegloom.model.result_files import WouldOverwriteError
from eegloom.model.results import Embeddings
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.targets.commands.idle import Cues, refit_threshold
from eegloom.targets.decision import Decision, Rule
from eegloom.targets.events.run import Run

_FEWEST_UNLABELLED = 10


def calibrate_embedder(
    runner: EmbedderRunner,
    results: Sequence[Embeddings],
    unlabelled: bool,
    provenance: Provenance | None,
) -> Embedder:
    """Return an embedder with the same weights. The arguments are those of `Model.calibrate`."""
    runner.check_can_calibrate(labelled=not unlabelled)
    for result in results:
        weights = weights_of(result.model or "") if isinstance(result, Embeddings) else None
        if weights != runner.weights_hash:
            raise EegloomError("calibrate takes what this same model's embed or stream returned.")
    if not sum(len(result.start_s) for result in results):
        raise EegloomError("calibrate was given no window.")
    # A clean window is unanswered only through a tie, which calibration may break.
    usable = np.concatenate([result.answered | result.clean for result in results])
    needed = count_unlabelled_needed(runner.decision.rule) if unlabelled else 1
    if usable.sum() < needed:
        raise EegloomError(
            f"Only {usable.sum()} of the {len(usable)} windows hold usable EEG, but calibration "
            f"needs at least {needed}. Check the electrodes, and record a few minutes of the task."
        )
    vectors = np.concatenate([result.embeddings for result in results])[usable]
    labels = None if unlabelled else np.concatenate([result.labels for result in results])[usable]

    embedder = copy.copy(runner.embedder)
    embedder.decision = runner.decision.calibrate(vectors, labels)
    origin = embedder.config.provenance | (provenance or Provenance())
    origin |= Provenance(simulated=any(result.simulated for result in results))
    embedder.config = embedder.config.model_copy(update={"provenance": origin})
    if embedder.int8:
        log.info("The calibrated model has no int8 form.")
        embedder.int8 = None
    return embedder


def refit_commands(
    decision: Decision,
    settings: PreprocessSettings,
    trials: Sequence[Embeddings],
    runs: Sequence[Embeddings],
) -> Decision:
    """Refit a calibrated decision's rule for commands, if it has one, on the person's `runs`."""
    if not (rule := decision.rule.event_rule):
        return decision
    if len(runs) != len(trials) or any(run.commands is None for run in runs):
        raise EegloomError(
            "This model gives commands, so calibrate needs each recording twice: "
            "calibrate(model.embed(file, events=True), runs=[model.embed(file)])."
        )
    replays, least_s = [], settings.event_offset_s + settings.window_s
    for cued, run in zip(trials, runs, strict=True):
        onset_s = cued.start_s - settings.event_offset_s
        cues = Cues.until_next(onset_s, np.full(len(onset_s), np.inf), cued.labels, least_s)
        answers = decision.rule.answer(run.embeddings * run.answered[:, None])
        probabilities, classes = np.asarray(answers.probabilities), decision.rule.class_names
        replays.append(
            (Run(run.start_s, probabilities, classes, settings.window_s, rule.stride_s), cues)
        )
    return replace(decision, rule=replace(decision.rule, event_rule=refit_threshold(rule, replays)))


def count_unlabelled_needed(rule: Rule) -> int:
    """Without labels, there must be enough windows to reflect the class priors."""
    return max(_FEWEST_UNLABELLED, 2 * len(rule.class_names))


def check_same_calibration(folder: Path, decision: Decision) -> None:
    """Refuse to save `decision` over the model in `folder`, unless both have one calibration."""
    kind = EmbedderConfig.load(folder / "embedder").target.rule
    earlier = Decision.load(folder / "embedder", kind).rule.calibrated_values
    new = decision.rule.calibrated_values
    if earlier.shape != new.shape or not np.allclose(earlier, new, rtol=1e-4, atol=1e-6):
        raise WouldOverwriteError(
            f"{folder} holds a model with another calibration, which may be another person's. "
            "Name a new folder, or delete that one."
        )
