"""The rule that reads each class's probability from a vector."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy.special import log_softmax, softmax

from eegloom import metrics
from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, format_list
from eegloom.core.storage import damaged_file_error, write_file
from eegloom.targets.classes.correction import Linear, fit_to_labels, fit_to_priors
from eegloom.targets.classes.neighbours import smooth
from eegloom.targets.decision import Answers, Rule, is_tie, list_scores
from eegloom.targets.events.rule import EventRule, StoppingRule

if TYPE_CHECKING:
    from eegloom.core.onnx_graph import OnnxGraph

ALIGNED_SCALE = 1e-4
"""The factor by which a vector holds its aligned scores."""

_FEWEST_TO_ALIGN = 10  # The mean of fewer windows is too uncertain.
_PROBE_FILE = "probe.safetensors"
_CORRECTION_FILE = "calibration.safetensors"


@dataclass(frozen=True)
class Classifier(Rule):
    """The rule for vectors that start with a multiple of the square roots of the probabilities."""

    classes: Array
    transitions: Array | None = None
    """With these (from, to) probabilities, neighbouring windows inform each other."""
    priors: Array | None = None
    """The class priors in training, or None if each recording had only one class."""
    correction: Linear | None = None
    """What calibration adds to the log probabilities, for one person."""
    probe: Linear | None = None
    """A layer that reads the vectors instead: the aligned scores, centred on one person, or else
    the logistic regression of a model of format version 1."""
    aligned_means: Array | None = None
    """The (true class, class) means of the aligned scores, if those helped on held-out people."""

    is_predictor = True

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(self.classes.tolist())

    @property
    def uses_neighbours(self) -> bool:
        return self.transitions is not None

    @property
    def dimensions_read(self) -> int | None:
        return None if self.probe or self.correction else len(self.classes)

    @property
    def can_align(self) -> bool:
        return self.priors is not None

    @property
    def calibrated_values(self) -> Array:
        if not self.correction:
            return np.empty(0)
        return np.append(np.append(*self.correction), self.probe.biases if self.probe else [])

    def probabilities(self, vectors: Array, follows: Array | None = None) -> Array:
        """Map (window, dimension) to (window, class). `follows` is from `find_followers`."""
        scores = self._log_probabilities(vectors)
        if self.correction:
            scores = scores + self.correction.apply(vectors)
        has_signal = vectors.any(1, keepdims=True)
        probabilities = softmax(scores * has_signal, axis=1)
        if follows is not None and self.transitions is not None:
            probabilities = smooth(probabilities, follows, self.transitions)
        return np.where(has_signal, probabilities, 1 / len(self.classes))

    def answer(self, vectors: Array, follows: Array | None = None) -> Answers:
        """Pick each window's likeliest class. A tie is no answer."""
        probabilities = self.probabilities(vectors, follows)
        answered = ~is_tie(probabilities)
        predicted = np.where(answered, self.classes[probabilities.argmax(1)], "")
        probabilities = np.where(answered[:, None], probabilities, 1 / len(self.classes))
        return Answers(answered, predicted, self.class_names, probabilities)

    def calibrate(self, vectors: Array, labels: Array | None) -> Self:
        if labels is None:
            assert self.priors is not None
            aligned = self._align(vectors, self.priors)
            biases = fit_to_priors(aligned._log_probabilities(vectors), self.priors)
            weights = np.zeros((vectors.shape[1], len(biases)))
            return replace(aligned, correction=Linear(weights, biases))
        is_class = labels[:, None] == self.classes
        if not is_class.any(0).all():
            raise EegloomError(
                f"Calibration needs a labelled window of every class, but there is none of: "
                f"{format_list(self.classes[~is_class.any(0)])}. Add recordings of those. A label "
                "that belongs to a person, such as a diagnosis, cannot be calibrated."
            )
        is_known = is_class.any(1)
        vectors = vectors[is_known].astype(float)
        # The prediction's own half gets no weights. Nor do the features where a class is a whole
        # recording, as they would learn to tell those recordings apart.
        first = len(self.classes) if self.can_align else vectors.shape[1]
        aligned = self._align(vectors, is_class[is_known].mean(0))
        scores = aligned._log_probabilities(vectors)
        weights, biases = fit_to_labels(scores, vectors[:, first:], is_class[is_known])
        return replace(aligned, correction=Linear(np.pad(weights, ((first, 0), (0, 0))), biases))

    def with_alignment(self, means: Array | None) -> Self:
        return replace(self, aligned_means=means)

    def without_neighbours(self) -> Self:
        return replace(self, transitions=None)

    def summarise(self, predicted: Array) -> str:
        return format_list(f"{name} {np.sum(predicted == name)}" for name in self.classes)

    def describe_score(self, labels: Array, answers: Answers) -> str:
        genuine = labels[:, None] == self.classes
        is_known, class_count = genuine.any(1), genuine.any(0).sum()
        probabilities = np.asarray(answers.probabilities)[is_known]
        comparisons = metrics.Comparisons(probabilities, genuine[is_known])
        true, votes = comparisons.genuine.argmax(1), metrics.share_votes(probabilities)
        sentences = []
        if class_count == 1:
            agreement = votes[:, true[0]].mean()
            sentences.append(f"{agreement:.0%} agree with the label {self.classes[true[0]]}.")
        elif class_count:
            counts = metrics.count_votes(true, votes, np.ones(len(true)))
            scores = {
                "balanced_accuracy": metrics.balanced_accuracy(counts),
                "auroc": metrics.mean_auroc(comparisons.by_label()),
            }
            sentences.append(list_scores(scores, f"guessing: {1 / len(self.classes):.1%} and 0.5"))
        if unknown := sorted(set(labels[~is_known]) - {""}):
            sentences.append(f"Not scored, as the model lacks them: {', '.join(unknown):.80}.")
        return " ".join(sentences)

    def add_to_onnx(self, graph: "OnnxGraph") -> dict[str, Any]:
        """The graph answers for each window alone."""
        if self.probe:
            scores = graph.add_linear(*self.probe)
        else:
            roots = graph.add("Slice", "embeddings", [0], [len(self.classes)], [1])
            scores = graph.add("Log", graph.add("Add", graph.add("Mul", roots, roots), 1e-37))
        if self.correction:
            scores = graph.add("Add", scores, graph.add_linear(*self.correction))
        is_flat = graph.add("Unsqueeze", graph.find_flat_windows(), [1])
        probabilities = graph.add("Softmax", graph.add("Where", is_flat, 0.0, scores))
        graph.add_output("probabilities", probabilities, len(self.classes))
        chain = {} if self.transitions is None else {"transitions": self.transitions.tolist()}
        return {"classes": self.class_names} | chain

    def save(self, folder: Path) -> dict[str, Any]:
        _save_layer(folder / _PROBE_FILE, self.probe and self.probe.transposed)
        _save_layer(folder / _CORRECTION_FILE, self.correction)
        return {
            "classes": self.class_names,
            "transitions": None if self.transitions is None else self.transitions.tolist(),
            "shares": None if self.priors is None else self.priors.tolist(),
            "aligned_means": None if self.aligned_means is None else self.aligned_means.tolist(),
            "is_linear": self.probe is not None,
            "has_correction": self.correction is not None,
            "event_rule": self.event_rule and self.event_rule.model_dump(),
            "stopping_rule": self.stopping_rule and self.stopping_rule.model_dump(),
        }

    @classmethod
    def load(cls, folder: Path, entries: dict[str, Any]) -> Self:
        transitions, priors = entries.get("transitions"), entries.get("shares")
        return cls(
            np.array(entries["classes"], str),
            np.array(transitions, float) if transitions else None,
            np.array(priors, float) if priors else None,
            _load_layer(folder / _CORRECTION_FILE) if entries.get("has_correction") else None,
            _load_layer(folder / _PROBE_FILE).transposed if entries["is_linear"] else None,
            np.array(means, float) if (means := entries.get("aligned_means")) else None,
            event_rule=EventRule(**rule) if (rule := entries.get("event_rule")) else None,
            stopping_rule=StoppingRule(**rule) if (rule := entries.get("stopping_rule")) else None,
        )

    def _align(self, vectors: Array, class_priors: Array) -> Self:
        """Read the aligned scores, shifted to the mean that windows of such classes should have."""
        if self.aligned_means is None:
            return self
        if len(vectors) < _FEWEST_TO_ALIGN:
            return replace(self, probe=None)
        weights = np.eye(vectors.shape[1])[:, -len(self.classes) :] / ALIGNED_SCALE
        biases = class_priors @ self.aligned_means - vectors.mean(0, dtype=float) @ weights
        return replace(self, probe=Linear(weights, biases))

    def _log_probabilities(self, vectors: Array) -> Array:
        """Map (window, dimension) to (window, class), without neighbours or a correction."""
        if self.probe:
            return np.asarray(log_softmax(self.probe.apply(vectors), axis=1))
        squares = np.square(vectors[:, : len(self.classes)], dtype=float)
        return np.asarray(log_softmax(np.log(squares + 1e-300), axis=1))


def _save_layer(path: Path, layer: Linear | None) -> None:
    if layer is None:
        path.unlink(missing_ok=True)  # Another model may have been saved here.
        return
    write_file(path, save({n: np.ascontiguousarray(v) for n, v in layer._asdict().items()}))


def _load_layer(path: Path) -> Linear:
    try:
        return Linear(**load_file(path))
    except (OSError, SafetensorError, TypeError) as error:
        raise damaged_file_error(path) from error
