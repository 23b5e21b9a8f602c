"""What one system answered for each test window, and the figures that follow from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from eegloom import metrics
from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.probe import Probe
from eegloom.embedder.scoring import (
    Embedded,
    Protocol,
    class_columns,
    class_figures,
    recognition_figures,
    trial_weights,
)
from eegloom.metrics import Trials

_MAX_ENROLLED = 2000  # For MAP@R, which ranks them all for each probe.


@dataclass(frozen=True)
class Recognition:
    probes: Corpus
    people: Array
    """Those enrolled: the columns of `trials`."""
    trials: Trials
    precisions: Array
    threshold: float | None

    @classmethod
    def of(
        cls, protocol: Protocol, test: Embedded, training: Embedded, threshold: float | None
    ) -> Self:
        probes, enrolled = protocol.sides(test, training)
        owners, labels = probes.corpus.labels("subject"), enrolled.corpus.labels("subject")
        some = slice(None, None, -(-len(labels) // _MAX_ENROLLED))
        precisions = metrics.precisions_at_r(
            probes.vectors, owners, enrolled.vectors[some], labels[some]
        )
        trials = protocol.between(probes, enrolled)
        return cls(probes.corpus, np.unique(labels), trials, precisions, threshold)

    @property
    def size(self) -> int:
        return self.trials.scores.size

    def figures(self, weights: Array) -> dict[str, float]:
        figures = recognition_figures(self.trials, weights)
        figures["map_at_r"] = metrics.weighted_mean(self.precisions, weights)
        if self.threshold is not None:
            accepted, genuine = self.trials.scores >= self.threshold, self.trials.genuine
            counts = trial_weights(self.trials, weights)
            figures["false_accepts"] = metrics.weighted_mean(accepted, counts * ~genuine)
            figures["false_rejects"] = metrics.weighted_mean(~accepted, counts * genuine)
        return figures

    def subset(self, which: Array, *, closed: bool = False) -> Self:
        """Of the probes. In a `closed` group of several people, only those are the impostors."""
        present = self.trials.genuine[which].any(0)
        kept = np.ix_(which, present | (not closed or present.sum() < 2))
        return replace(
            self,
            probes=self.probes.subset(which),
            people=self.people[kept[1].ravel()],
            trials=Trials(self.trials.scores[kept], self.trials.genuine[kept]),
            precisions=self.precisions[which],
        )

    def answers(self) -> dict[str, Any]:
        scores = self.trials.scores
        true = self.probes.labels("subject")
        return {"true": true, "predicted": self.people[scores.argmax(1)], "cosine": scores.max(1)}


@dataclass(frozen=True)
class Classification:
    probes: Corpus
    classes: Array
    true: Array
    """(window,) positions in `classes`."""
    probabilities: Array
    """(window, class)"""

    @classmethod
    def of(cls, protocol: Protocol, test: Embedded, probe: Probe) -> Self:
        return cls(test.corpus, *probe.against(test.vectors, test.corpus.labels(protocol.label)))

    @property
    def size(self) -> int:
        return self.probabilities.size

    def figures(self, weights: Array) -> dict[str, float]:
        return class_figures(self.true, self.probabilities.argmax(1), self._columns, weights)

    def subset(self, which: Array, *, closed: bool = False) -> Self:
        probes, true = self.probes.subset(which), self.true[which]
        return replace(self, probes=probes, true=true, probabilities=self.probabilities[which])

    def answers(self) -> dict[str, Any]:
        predicted = self.classes[self.probabilities.argmax(1)]
        chances = {f"p_{c}": p for c, p in zip(self.classes, self.probabilities.T, strict=True)}
        return {"true": self.classes[self.true], "predicted": predicted} | chances

    def confusion(self) -> Array:
        return metrics.confusion(self.true, self.probabilities.argmax(1), len(self.classes))

    def calibrated(self, count: int) -> tuple[Self, Self] | None:
        """The later trials of each person who has every class, without and with calibration.

        A person's first `count` trials of each class shift the probe's scores, so that over those
        trials no class is favoured.
        """
        people, known = self.probes.labels("subject"), np.flatnonzero(self.probabilities.any(0))
        logits = np.log(self.probabilities[:, known].clip(min=1e-30))
        later = np.zeros(len(people), bool)
        for own in (people == person for person in np.unique(people)):
            trials = [np.flatnonzero(own & (self.true == number)) for number in known]
            if min(map(len, trials)) > count:
                logits[own] -= logits[np.concatenate([t[:count] for t in trials])].mean(0)
                later[np.concatenate([t[count:] for t in trials])] = True
        if not later.any():
            return None
        shifted = np.zeros_like(self.probabilities)
        shifted[:, known] = softmax(logits, axis=1)
        return self.subset(later), replace(self, probabilities=shifted).subset(later)

    @cached_property
    def _columns(self) -> list[Trials]:
        return class_columns(self.true, self.probabilities)


Outcome = Recognition | Classification
