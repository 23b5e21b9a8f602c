"""Scoring models on validation people that they have not trained on, to choose a champion."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eegloom.core.digest import hash_text
from eegloom.core.errors import EegloomError
from eegloom.corpus.provenance import find_recordings
from eegloom.corpus.store import Corpus
from eegloom.evaluation.systems.scoring import System, score_system
from eegloom.metrics import METRICS
from eegloom.model import Model

_MAX_WINDOWS = 4000
_WINDOW_SETTINGS = {
    "window_s",
    "stride_s",
    "events",
    "background",
    "unscored",
    "stage_s",
    "trial_s",
    "event_offset_s",
    "event_windows",
    "baseline_s",
}


class ValidationScore(NamedTuple):
    metric: str
    higher_is_better: bool
    score: float | None
    """None if the model has trained on too many of the validation people."""
    validation_data: str
    """A hash of the recordings and settings behind the score. Scores compare if hashes match."""


def score_candidate(model: Model, corpus: Path) -> ValidationScore:
    """Measure a model's headline metric on the validation people that it has not trained on."""
    model = model.before_refit()
    training, validation = Corpus.open(corpus / "train"), Corpus.open(corpus / "validation")
    target = model.embedder.config.target.by_window
    recordings = _unseen_recordings([model], validation)
    rows = sorted(validation.entries[n].row.model_dump_json(exclude={"split"}) for n in recordings)
    measured_on = [target, validation.settings.model_dump(include=_WINDOW_SETTINGS), rows]
    score = _score(model, training, validation, recordings, target.headline)
    return ValidationScore(
        metric=target.headline,
        higher_is_better=METRICS[target.headline].higher_is_better,
        score=None if np.isnan(score) else score,
        validation_data=hash_text(repr(measured_on)),
    )


def compare_with_champion(
    new_folder: Path, champion_folder: Path, corpus: Path
) -> tuple[float, float]:
    """Score both models on the same windows, with a sign that makes the higher score the better.

    Raises:
        EegloomError: The models are not comparable. The message is a clause that says why.
    """
    new = Model.load(new_folder, "cpu", trust_code=True).before_refit()
    # The new model comes from this study. The champion may import only the same modules.
    modules = [n.module for n in new.embedder.config.trunks.networks.values() if n.module]
    champion = Model.load(champion_folder, "cpu", trust_code=modules).before_refit()
    ours, theirs = new.embedder.config, champion.embedder.config
    if (theirs.label, theirs.target_kind) != (ours.label, ours.target_kind):
        raise EegloomError(f"the champion was trained for '{theirs.label}' as {theirs.target_kind}")
    if not champion.config.preprocess.gives_the_signals_of(new.config.preprocess):
        raise EegloomError("their preprocessing differs, and so do their validation windows")
    training, validation = Corpus.open(corpus / "train"), Corpus.open(corpus / "validation")
    if not new.config.preprocess.gives_the_signals_of(validation.settings):
        raise EegloomError("the corpus has changed since the new one was validated")

    recordings = _unseen_recordings([new, champion], validation)
    metric = ours.target.by_window.headline
    new_score = _score(new, training, validation, recordings, metric)
    champion_score = _score(champion, training, validation, recordings, metric)
    if np.isnan([new_score, champion_score]).any():
        raise EegloomError("too few validation people are new to both")
    if METRICS[metric].higher_is_better:
        return new_score, champion_score
    return -new_score, -champion_score


def _unseen_recordings(models: Sequence[Model], validation: Corpus) -> list[int]:
    """Return the positions of the recordings that every model can score, and none trained on."""
    recordings = set(range(len(validation.entries)))
    for model in models:
        scorable = model.embedder.selector.scorable(validation)
        recordings &= set(np.unique(scorable.table["entry"]).tolist())
        recordings -= set(find_recordings(validation, model.provenance.trained_on))
    return sorted(recordings)


def _score(
    model: Model, training: Corpus, validation: Corpus, recordings: list[int], metric: str
) -> float:
    """Return a metric on some recordings, or NaN if they have only one label."""
    embedder = model.embedder
    target, selector = embedder.config.target, embedder.selector
    scored = selector.scorable(validation)
    scored = scored.subset(np.isin(scored.table["entry"], recordings))
    scored = target.limit_labels(scored, _MAX_WINDOWS)
    scored = target.sample(scored, _MAX_WINDOWS, keeps_labels=False) if len(scored) else scored
    if len(scored.distinct(target.label)) < 2:
        return np.nan
    fitted, _ = selector.for_readout(training, scored)
    system = System.from_network(embedder.embed, model.channels, embedder.decision)
    outcome, _ = score_system(system, target.by_window, scored, fitted)
    return outcome.metrics[metric]
