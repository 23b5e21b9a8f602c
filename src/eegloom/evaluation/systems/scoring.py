"""The one way in which the model, its baselines and its controls are scored."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from eegloom.core.arrays import Network
from eegloom.corpus.store import Corpus
from eegloom.targets.base import Target, WindowVectors
from eegloom.targets.decision import Decision
from eegloom.targets.outcome import Outcome


class System(NamedTuple):
    """A function that embeds windows, with the decision rule that turns vectors into answers."""

    embed: Callable[[Corpus], WindowVectors]
    decision: Decision

    @classmethod
    def from_network(cls, network: Network, channels: Sequence[str], decision: Decision) -> Self:
        return cls(lambda windows: WindowVectors.compute(network, windows, channels), decision)


def score_system(
    system: System, target: Target, test: Corpus, training: Corpus | None = None
) -> tuple[Outcome, WindowVectors]:
    """Return a system's answers for the test windows, and its vectors of them.

    `training` is needed only where the test's people are enrolled from it.
    """
    vectors = system.embed(test)
    if training and (enrolled := target.reference_windows(training, test)):
        return target.score_test(vectors, system.embed(enrolled), system.decision), vectors
    return score_vectors(vectors, target, system.decision), vectors


def score_vectors(vectors: WindowVectors, target: Target, decision: Decision) -> Outcome:
    """Return the answers for test windows whose people are not enrolled from training."""
    return target.score_test(vectors, vectors.subset(np.arange(0)), decision)
