"""How good a set of vectors is: at recognising people, or at telling classes apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array, Network, apply_to_batches
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.corpus.splits import natural_order
from eegloom.corpus.store import Corpus
from eegloom.embedder.probe import Probe
from eegloom.metrics import Trials
from eegloom.recordings.manifest import column_names

_TEMPERATURE = 0.1
_STRETCH_SHARE = 0.4  # Neighbouring windows are too alike, so the middle of a recording is unused.


@dataclass(frozen=True)
class Embedded:
    corpus: Corpus
    vectors: Array
    """(window, dimension)"""

    @classmethod
    def by(cls, network: Network, corpus: Corpus, channels: Sequence[str]) -> Self:
        return cls(corpus, apply_to_batches(network, corpus.batches(channels), len(corpus)))

    def subset(self, which: Array) -> Self:
        return type(self)(self.corpus.subset(which), self.vectors[which])


@dataclass(frozen=True)
class Enrolment:
    enrols: Array
    probes: Array
    """Both are (window,) masks."""
    by_recording: int
    """People who are enrolled and probed in different recordings of one session."""
    by_stretch: int
    """People who have one recording."""


@dataclass(frozen=True)
class Protocol:
    """Unseen people enrol themselves. Any other label is learnt from the training split."""

    label: str
    enrol_by: str = "session"

    @property
    def of_people(self) -> bool:
        return self.label == "subject"

    @property
    def headline(self) -> tuple[str, bool]:
        """The metric that judges a model, and whether higher is better."""
        return ("equal_error_rate", False) if self.of_people else ("balanced_accuracy", True)

    def self_enrolled(self, corpus: Corpus) -> bool:
        return self.of_people and corpus.held_out == "subject"

    def needed(self, training: Corpus, scored: Corpus) -> Corpus:
        """The training windows whose vectors it takes to score others."""
        return training.subset(np.arange(0)) if self.self_enrolled(scored) else training

    def probes(self, corpus: Corpus) -> Corpus:
        return (
            corpus.subset(self.enrolment(corpus).probes) if self.self_enrolled(corpus) else corpus
        )

    def sides(self, own: Embedded, training: Embedded) -> tuple[Embedded, Embedded]:
        """The probes, and the windows that are enrolled."""
        if not self.self_enrolled(own.corpus):
            owners, enrolled = (side.corpus.labels("subject") for side in (own, training))
            if self.of_people and not np.isin(owners, enrolled).any():
                raise EegloomError(
                    f"With split.by '{own.corpus.held_out}', people are enrolled from training, "
                    f"but nobody in {own.corpus.folder.name} is there. Set split.by to subject, "
                    "and state each person's split in recordings.csv."
                )
            return own, training
        enrolment = self.enrolment(own.corpus)
        return own.subset(enrolment.probes), own.subset(enrolment.enrols)

    def trials(self, own: Embedded, training: Embedded) -> Trials:
        return self.between(*self.sides(own, training))

    def between(self, probes: Embedded, enrolled: Embedded) -> Trials:
        owners, labels = (side.corpus.labels(self.label) for side in (probes, enrolled))
        return metrics.cosine_trials(probes.vectors, owners, enrolled.vectors, labels)

    def probe(self, training: Embedded) -> Probe:
        return Probe.fit(training.vectors, training.corpus.labels(self.label))

    def judge(self, own: Embedded, training: Embedded) -> tuple[dict[str, float], Array]:
        """The figures, and each window's cross-entropy of its own label."""
        if self.of_people:
            figures = recognition_figures(self.trials(own, training))
            return figures, self._recognition_losses(own, training)
        probe, labels = self.probe(training), own.corpus.labels(self.label)
        _, true, probabilities = probe.against(own.vectors, labels)
        losses = -np.log(probabilities[np.arange(len(true)), true].clip(min=1e-6))
        columns = class_columns(true, probabilities)
        return class_figures(true, probabilities.argmax(1), columns), losses

    def enrolment(self, corpus: Corpus) -> Enrolment:
        """By a person's first value of `enrol_by`, else first recording, else first stretch."""
        known = column_names(entry.row for entry in corpus.entries) - {"subject"}
        if self.enrol_by not in known:
            raise EegloomError(
                f"embedder.enrol_by is '{self.enrol_by}', but no recording in {corpus.folder.name} "
                f"has a value in such a column. {suggest_spelling(self.enrol_by, known)}"
            )
        people, columns = corpus.labels("subject"), (self.enrol_by, "recording")
        values, fallbacks = [corpus.labels(column) for column in columns], [0, 0]
        sessions = corpus.labels("session")
        enrols, probes = np.zeros((2, len(corpus)), bool)
        for own in (np.flatnonzero(people == person) for person in np.unique(people)):
            for level, column in enumerate(values):
                if len(distinct := set(column[own]) - {""}) > 1:
                    enrols[own] = column[own] == min(distinct, key=natural_order)
                    probes[own] = ~enrols[own] & (column[own] != "")
                    shared = set(sessions[own][enrols[own]]) & set(sessions[own][probes[own]])
                    # An empty session says nothing where a column such as the day parts the two.
                    fallbacks[0] += bool(shared if columns[level] == "recording" else shared - {""})
                    break
            else:
                count = max(1, int(_STRETCH_SHARE * len(own)))
                enrols[own[:count]], probes[own[count:][-count:]] = True, True
                fallbacks[1] += 1
        if not probes.any():
            raise EegloomError(
                f"Each person in {corpus.folder.name} has one window, which leaves none to "
                "recognise them by. Add recordings, or lower preprocess.window_s."
            )
        return Enrolment(enrols, probes, *fallbacks)

    def _recognition_losses(self, own: Embedded, training: Embedded) -> Array:
        """Windows that enrol get theirs with the sides swapped."""
        if not self.self_enrolled(own.corpus):
            return _cross_entropy(self.between(own, training))
        losses, enrols = np.zeros(len(own.corpus)), self.enrolment(own.corpus).enrols
        for side in (enrols, ~enrols):
            losses[~side] = _cross_entropy(self.between(own.subset(~side), own.subset(side)))
        return losses


def recognition_figures(trials: Trials, weights: Array | None = None) -> dict[str, float]:
    """`weights` are the probes'. An impostor trial also counts as often as its target does."""
    weights = np.ones(len(trials.scores)) if weights is None else weights
    curve = metrics.error_curve(trials, trial_weights(trials, weights))
    return {
        "equal_error_rate": metrics.equal_error_rate(curve),
        "auroc": metrics.auroc(curve),
        "false_rejects_at_1_percent": metrics.false_rejects_at(curve, 0.01),
        "top1": metrics.weighted_mean(metrics.top1_hits(trials), weights),
    }


def trial_weights(trials: Trials, weights: Array) -> Array:
    targets = np.where(trials.genuine.any(0), (trials.genuine * weights[:, None]).max(0), 1)
    return np.asarray(weights[:, None] * np.where(trials.genuine, 1, targets))


def class_columns(true: Array, probabilities: Array) -> list[Trials]:
    return [Trials(column[:, None], true[:, None] == n) for n, column in enumerate(probabilities.T)]


def class_figures(
    true: Array, predicted: Array, columns: list[Trials], weights: Array | None = None
) -> dict[str, float]:
    counts = metrics.confusion(true, predicted, len(columns), weights)
    return {
        "balanced_accuracy": metrics.balanced_accuracy(counts),
        "kappa": metrics.kappa(counts),
        "auroc": metrics.mean_auroc(columns, weights),
    }


def _cross_entropy(trials: Trials) -> Array:
    """A label that nobody enrolled counts as a cosine of 0."""
    own = (trials.scores * trials.genuine).sum(1, keepdims=True)
    others = np.where(trials.genuine, 0, np.exp((trials.scores - own) / _TEMPERATURE))
    return np.asarray(np.log1p(others.sum(1)))
