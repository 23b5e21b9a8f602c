"""From vectors to answers: a threshold for accepting a match, and the classes or the value."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy.special import softmax

from eegloom.core.arrays import Array
from eegloom.core.provenance import Provenance
from eegloom.core.section import Section
from eegloom.core.storage import Stored, atomic_write, damaged_file_error
from eegloom.targets.neighbours import smooth

_LINEAR_FILE = "probe.safetensors"


class Answers(NamedTuple):
    """What a model says of some windows. A model of people has none of these."""

    predicted: Array | None = None
    classes: tuple[str, ...] | None = None
    probabilities: Array | None = None


@dataclass(frozen=True)
class Classifier:
    """It reads vectors that start with a multiple of the root of each class's probability."""

    classes: Array
    transitions: Array | None = None
    """With these (from, to) probabilities, neighbouring windows inform each other."""

    def probabilities(self, vectors: Array, follows: Array | None = None) -> Array:
        """Map (window, dimension) to (window, class). `follows` is from `find_followers`."""
        squares = np.square(vectors[:, : len(self.classes)], dtype=float)
        alone = np.asarray(squares / squares.sum(1, keepdims=True))
        if follows is None or self.transitions is None:
            return alone
        return smooth(alone, follows, self.transitions)

    def choose(self, probabilities: Array) -> Answers:
        """Pick each window's likeliest class."""
        predicted = self.classes[probabilities.argmax(1)]
        return Answers(predicted, tuple(self.classes.tolist()), probabilities)


@dataclass(frozen=True, kw_only=True)
class LinearClassifier(Classifier):
    """The logistic regression of a model in format version 1. `weights` is (class, dimension)."""

    weights: Array
    biases: Array

    def probabilities(self, vectors: Array, follows: Array | None = None) -> Array:
        return np.asarray(softmax(vectors @ self.weights.T + self.biases, axis=1))


class Regressor(Section):
    """It reads vectors that start with a multiple of (z, 1), for the value's z-score."""

    mean: float
    deviation: float

    def predict(self, vectors: Array) -> Array:
        """Map (window, dimension) to (window,) values."""
        z_scores = (vectors[:, 0] / vectors[:, 1]).astype(float)
        return np.asarray(self.mean + self.deviation * z_scores)


class _DecisionFile(Stored):
    FORMAT: ClassVar[str] = "decision"
    VERSION: ClassVar[int] = 2

    threshold: float
    error_rate: float
    classes: tuple[str, ...]
    is_linear: bool
    transitions: list[list[float]] | None = None
    value: Regressor | None = None
    simulated: bool


@dataclass(frozen=True)
class Decision:
    """The rules that are saved with an embedder to turn its vectors into answers."""

    threshold: float
    """The cosine with an enrolled label at which validation had equal errors."""
    error_rate: float
    """The rate of either error there, for one window against one label."""
    classifier: Classifier | None = None
    """Only a model of classes has one."""
    regressor: Regressor | None = None
    """Only a model of a value has one."""

    def answer(self, vectors: Array, follows: Array | None = None) -> Answers:
        """Read (window, dimension) vectors. `follows` is from `find_followers`."""
        if self.classifier:
            return self.classifier.choose(self.classifier.probabilities(vectors, follows))
        return Answers(self.regressor.predict(vectors)) if self.regressor else Answers()

    def save(self, folder: Path, provenance: Provenance) -> None:
        classifier = self.classifier
        transitions = classifier.transitions if classifier else None
        _DecisionFile(
            threshold=self.threshold,
            error_rate=self.error_rate,
            classes=tuple(classifier.classes.tolist()) if classifier else (),
            is_linear=isinstance(classifier, LinearClassifier),
            transitions=None if transitions is None else transitions.tolist(),
            value=self.regressor,
            simulated=provenance.simulated,
        ).save(folder)
        if isinstance(classifier, LinearClassifier):
            weights = np.ascontiguousarray(classifier.weights)
            with atomic_write(folder / _LINEAR_FILE) as draft:
                draft.write_bytes(save({"weights": weights, "biases": classifier.biases}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = _DecisionFile.load(folder)
        classes = np.array(stored.classes)
        classifier: Classifier | None = None
        if stored.is_linear:
            try:
                classifier = LinearClassifier(classes, **load_file(folder / _LINEAR_FILE))
            except (OSError, SafetensorError, TypeError) as error:
                raise damaged_file_error(folder / _LINEAR_FILE) from error
        elif stored.classes:
            transitions = np.array(stored.transitions) if stored.transitions else None
            classifier = Classifier(classes, transitions)
        return cls(stored.threshold, stored.error_rate, classifier, stored.value)
