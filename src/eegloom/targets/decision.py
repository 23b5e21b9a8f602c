"""From vectors to answers: a threshold for accepting a match, and a classifier for classes."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy.special import softmax

from eegloom.core.arrays import Array
from eegloom.core.provenance import Provenance
from eegloom.core.storage import Stored, atomic_write, damaged_file_error

_CLASSIFIER_FILE = "probe.safetensors"


@dataclass(frozen=True)
class Classifier:
    """Logistic regression on vectors. `weights` is (class, dimension)."""

    classes: Array
    weights: Array
    biases: Array

    @classmethod
    def fit(cls, vectors: Array, labels: Array) -> Self:
        from sklearn.linear_model import LogisticRegression  # Applying a model does without it.

        fitted = LogisticRegression(class_weight="balanced", max_iter=1000).fit(vectors, labels)
        weights, biases = fitted.coef_, fitted.intercept_
        if len(weights) == 1:  # Of two classes, scikit-learn scores only the second.
            weights = np.concatenate([np.zeros_like(weights), weights])
            biases = np.concatenate([np.zeros_like(biases), biases])
        return cls(fitted.classes_, weights, biases)

    def probabilities(self, vectors: Array) -> Array:
        """Map (window, dimension) to (window, class)."""
        return np.asarray(softmax(vectors @ self.weights.T + self.biases, axis=1))


class _DecisionFile(Stored):
    FORMAT: ClassVar[str] = "decision"

    threshold: float
    error_rate: float
    classes: tuple[str, ...]
    simulated: bool


@dataclass(frozen=True)
class Decision:
    """The rules that are saved with an embedder to turn its vectors into answers."""

    threshold: float
    """The cosine with an enrolled label at which validation had equal errors."""
    error_rate: float
    """The rate of either error there, for one window against one label."""
    classifier: Classifier | None
    """A model of people has none, since its people are enrolled later."""

    def save(self, folder: Path, provenance: Provenance) -> None:
        classifier = self.classifier
        _DecisionFile(
            threshold=self.threshold,
            error_rate=self.error_rate,
            classes=tuple(classifier.classes.tolist()) if classifier else (),
            simulated=provenance.simulated,
        ).save(folder)
        if classifier:
            weights = np.ascontiguousarray(classifier.weights)
            with atomic_write(folder / _CLASSIFIER_FILE) as draft:
                draft.write_bytes(save({"weights": weights, "biases": classifier.biases}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = _DecisionFile.load(folder)
        if not stored.classes:
            return cls(stored.threshold, stored.error_rate, None)
        try:
            arrays = load_file(folder / _CLASSIFIER_FILE)
            classifier = Classifier(np.array(stored.classes), **arrays)
        except (OSError, SafetensorError, TypeError) as error:
            raise damaged_file_error(folder / _CLASSIFIER_FILE) from error
        return cls(stored.threshold, stored.error_rate, classifier)
