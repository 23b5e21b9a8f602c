"""A model's claim to be champion. It rests on validation people, never on the test score."""

from pathlib import Path

from eegloom.evaluation.champion import score_candidate
from eegloom.model import Model
from eegloom.tracking.record import Candidate, Served


def candidate(model: Model, corpus: Path) -> Candidate:
    return Candidate(
        **score_candidate(model, corpus)._asdict(),
        corpus=str(corpus.resolve()),
        served=Served(
            channels=model.channels,
            rate_hz=model.config.preprocess.rate_hz,
            dimensions=model.dimensions,
        ),
    )
