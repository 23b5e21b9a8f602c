"""A model's claim to be champion. It rests on validation people, never on the test score."""

import math
from pathlib import Path

from eegloom.evaluation.duel import claim
from eegloom.model import Model
from eegloom.tracking.record import Candidate, Served


def candidate(model: Model, corpus: Path) -> Candidate:
    metric, higher_is_better = model.embedder.protocol.headline
    score, mark = claim(model, corpus)
    return Candidate(
        metric=metric,
        score=None if math.isnan(score) else score,
        higher_is_better=higher_is_better,
        validation_data=mark,
        corpus=str(corpus.resolve()),
        served=Served(
            channels=model.channels,
            rate_hz=model.config.preprocess.rate_hz,
            dimensions=model.dimensions,
        ),
    )
