"""From vectors to answers: a linear probe for classes, and a threshold for accepting a match."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy.special import softmax

from eegloom.core.arrays import Array
from eegloom.core.storage import Stored, atomic_write, damaged_file_error

_FILE = "probe.safetensors"


@dataclass(frozen=True)
class Probe:
    classes: Array
    weights: Array
    """(class, dimension)"""
    biases: Array

    @classmethod
    def fit(cls, vectors: Array, labels: Array) -> Self:
        from sklearn.linear_model import LogisticRegression  # Applying a probe does without it.

        fitted = LogisticRegression(class_weight="balanced", max_iter=1000).fit(vectors, labels)
        weights, biases = fitted.coef_, fitted.intercept_
        if len(weights) == 1:  # Of two classes, scikit-learn scores only the second.
            weights, biases = (np.concatenate([0 * own, own]) for own in (weights, biases))
        return cls(fitted.classes_, weights, biases)

    def probabilities(self, vectors: Array) -> Array:
        return np.asarray(softmax(vectors @ self.weights.T + self.biases, axis=1))

    def against(self, vectors: Array, labels: Array) -> tuple[Array, Array, Array]:
        """All classes, each label's position among them, and (window, class) probabilities.

        A class that training lacked is never predicted.
        """
        classes = np.union1d(self.classes, labels)
        probabilities = np.zeros((len(labels), len(classes)))
        probabilities[:, np.searchsorted(classes, self.classes)] = self.probabilities(vectors)
        return classes, np.searchsorted(classes, labels), probabilities


class _Described(Stored):
    FORMAT: ClassVar[str] = "decision"

    threshold: float
    error_rate: float
    classes: tuple[str, ...]
    simulated: bool


@dataclass(frozen=True)
class Decision:
    threshold: float
    """The cosine with an enrolled label at which validation had equal errors."""
    error_rate: float
    """Both of those errors, for one window against one label."""
    probe: Probe | None
    """A model of people has none, since its people are enrolled later."""

    def save(self, folder: Path, *, simulated: bool) -> None:
        classes = tuple(self.probe.classes.tolist()) if self.probe else ()
        own = {"threshold": self.threshold, "error_rate": self.error_rate}
        _Described(**own, classes=classes, simulated=simulated).save(folder)
        if self.probe:
            arrays = {"weights": self.probe.weights, "biases": self.probe.biases}
            with atomic_write(folder / _FILE) as draft:
                draft.write_bytes(save({k: np.ascontiguousarray(v) for k, v in arrays.items()}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (described := _Described.load(folder)).classes:
            return cls(described.threshold, described.error_rate, None)
        try:
            probe = Probe(np.array(described.classes), **load_file(folder / _FILE))
        except (OSError, SafetensorError, TypeError) as error:
            raise damaged_file_error(folder / _FILE) from error
        return cls(described.threshold, described.error_rate, probe)
