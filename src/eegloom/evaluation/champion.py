"""A new model against the champion, on validation people that neither has trained on."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eegloom.core.errors import EegloomError
from eegloom.corpus.provenance import find_recordings
from eegloom.corpus.store import Corpus
from eegloom.embedder.scoring import Embedded
from eegloom.model import Model

_MAX_WINDOWS = 4000


class ValidationScore(NamedTuple):
    metric: str
    higher_is_better: bool
    score: float | None
    """None if the model has trained on too many of the validation people."""
    validation_data: str
    """A hash of the recordings and settings behind the score. Only equal hashes compare."""


def score_candidate(model: Model, corpus: Path) -> ValidationScore:
    """Its headline figure on the validation people it has not trained on, and a hash of them."""
    training, validation = (Corpus.open(corpus / split) for split in ("train", "validation"))
    entries = _new_to([model], validation)
    rows = sorted((validation.entries[n].row.model_dump_json(exclude={"split"})) for n in entries)
    cut_by = {"window_s", "stride_s", "events", "event_offset_s"}
    settings = model.embedder.protocol, validation.settings.model_dump(include=cut_by)
    mark = hashlib.sha256(repr([settings, rows]).encode()).hexdigest()
    score = _score(model, training, validation, entries)
    return ValidationScore(
        *model.embedder.protocol.headline, None if np.isnan(score) else score, mark
    )


def compare_with_champion(
    new_folder: Path, champion_folder: Path, corpus: Path
) -> tuple[float, float]:
    """Their scores, of which the higher is the better. An error says why they do not compare."""
    new, champion = models = [Model.load(folder, "cpu") for folder in (new_folder, champion_folder)]
    protocol = new.embedder.protocol
    if champion.embedder.config.label != protocol.label:
        raise EegloomError(f"the champion was trained for '{champion.embedder.config.label}'")
    if not champion.config.preprocess.gives_the_signals_of(new.config.preprocess):
        raise EegloomError("their preprocessing differs, and so do their validation windows")
    training, validation = (Corpus.open(corpus / split) for split in ("train", "validation"))
    if not new.config.preprocess.gives_the_signals_of(validation.settings):
        raise EegloomError("the corpus has changed since the new one was validated")
    entries, sign = _new_to(models, validation), 1 if protocol.headline[1] else -1
    ours, theirs = (sign * _score(model, training, validation, entries) for model in models)
    if np.isnan([ours, theirs]).any():
        raise EegloomError("too few validation people are new to both")
    return ours, theirs


def _new_to(models: Sequence[Model], validation: Corpus) -> list[int]:
    """The recordings that every model can score, and none has trained on."""
    trained_on = {
        n
        for m in models
        for part in (m.tokenizer, m.embedder)
        for n in find_recordings(validation, part.config.provenance.trained_on)
    }
    usable = (model.embedder.windows_of(validation).table["entry"] for model in models)
    entries = sorted(set.intersection(*(set(np.unique(own).tolist()) for own in usable)))
    return [n for n in entries if n not in trained_on]


def _score(model: Model, training: Corpus, validation: Corpus, entries: list[int]) -> float:
    embedder, protocol = model.embedder, model.embedder.protocol
    seen = embedder.fitting_windows(training, validation)[0]
    own = embedder.windows_of(validation)
    own = own.subset(np.isin(own.table["entry"], entries)).at_most(_MAX_WINDOWS)
    if len(set(own.labels(protocol.label))) < 2:
        return np.nan
    sides = (
        Embedded.by(embedder.vectors, c, model.channels) for c in (own, protocol.needed(seen, own))
    )
    return protocol.judge(*sides)[0][protocol.headline[0]]
