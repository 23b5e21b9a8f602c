"""From vectors to answers: a threshold for accepting a match, and the rule of a kind of target.

A vector of zeros stands for a window without usable signal, and gets no answer.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import ConfigDict

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.core.provenance import Provenance
from eegloom.core.storage import Stored, damaged_file_error
from eegloom.metrics import METRICS
from eegloom.targets.identity.impostors import UNKNOWN_DEVIATION

if TYPE_CHECKING:
    from eegloom.core.onnx_graph import OnnxGraph
    from eegloom.targets.events.rule import EventRule, StoppingRule

_TIE = 1e-6  # Vectors are float32, so probabilities that are closer differ by rounding alone.


class Answers(NamedTuple):
    """What a model says of some windows. A model of people has only `answered`."""

    answered: Array
    predicted: Array | None = None
    classes: tuple[str, ...] | None = None
    probabilities: Array | None = None


@dataclass(frozen=True)
class Rule:
    """How answers are read from vectors. The base class leaves that to a gallery."""

    event_rule: "EventRule | None" = field(default=None, kw_only=True)
    """What turns a run of windows into events or commands."""
    stopping_rule: "StoppingRule | None" = field(default=None, kw_only=True)
    """What ends a cued trial early."""

    is_predictor: ClassVar[bool] = False

    @property
    def class_names(self) -> tuple[str, ...]:
        return ()

    @property
    def uses_neighbours(self) -> bool:
        """Whether a window's answer depends on the windows beside it."""
        return False

    @property
    def dimensions_read(self) -> int | None:
        """How many of a vector's first values `answer` reads, or None if it may read all."""
        return None

    @property
    def can_align(self) -> bool:
        """Whether the rule can be calibrated without labels."""
        return False

    @property
    def calibrated_values(self) -> Array:
        """All the numbers that calibration sets, as one vector."""
        return np.empty(0)

    def answer(self, vectors: Array, follows: Array | None = None) -> Answers:
        """Read (window, dimension) vectors. `follows` is from `find_followers`."""
        return Answers(np.asarray(vectors.any(1)))

    def calibrate(self, vectors: Array, labels: Array | None) -> Self:
        """Adapt to one person's windows, whose labels are text, in place of any earlier person."""
        raise EegloomError("This model has no answers to calibrate.")

    def without_neighbours(self) -> Self:
        return self

    def with_alignment(self, means: Array | None) -> Self:
        """Return a rule that calibrates by the vectors' aligned scores, or with None does not."""
        return self

    def summarise(self, predicted: Array) -> str:
        """Describe the predictions of some answered windows in a few words."""
        return ""

    def describe_score(self, labels: Array, answers: Answers) -> str:
        """Score the windows that have a label, in a sentence. Without any, return ""."""
        return ""

    def add_to_onnx(self, graph: "OnnxGraph") -> dict[str, Any]:
        """Add the outputs that `answer` computes, and return the metadata that explain them."""
        return {}

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the rule's files, if any, and return its entries of decision.json."""
        return {}

    @classmethod
    def load(cls, folder: Path, entries: dict[str, Any]) -> "Rule":
        return cls()


class _DecisionFile(Stored):
    FORMAT: ClassVar[str] = "decision"
    VERSION: ClassVar[int] = 3
    model_config = ConfigDict(extra="allow")  # The other entries are the rule's.

    threshold: float
    error_rate: float
    impostor_deviation: float
    simulated: bool


@dataclass(frozen=True)
class Decision:
    """What is saved with an embedder to turn its vectors into answers."""

    threshold: float
    """The cosine with an enrolled label at validation's equal error rate."""
    error_rate: float
    """That equal error rate, for one window against one label."""
    rule: Rule = Rule()
    impostor_deviation: float = UNKNOWN_DEVIATION
    """How widely one window's cosines with other people spread in validation, as Fisher's z."""

    def check_can_calibrate(self, *, labelled: bool) -> None:
        if (rule := self.rule.event_rule) and not rule.commands:
            raise EegloomError(
                "A detector of events cannot be calibrated, as its thresholds would no longer "
                "hold. Add the person's recordings to the study."
            )
        if rule and not labelled:
            raise EegloomError(
                "A model that gives commands needs labels to calibrate, as its rate of false "
                "commands must be measured again."
            )
        if not labelled and not self.rule.can_align:
            raise EegloomError(
                "This model cannot be calibrated without labels. That takes classes that vary "
                "within a recording: where a label belongs to a person or a recording, alignment "
                "would remove the very thing to be read. A model of format version 1 must be "
                "trained again."
            )

    def calibrate(self, vectors: Array, labels: Array | None) -> Self:
        """Adapt the rule to those of a person's (window, dimension) vectors that have signal."""
        self.check_can_calibrate(labelled=labels is not None)
        has_signal = vectors.any(1)
        labels = None if labels is None else labels[has_signal]
        return replace(self, rule=self.rule.calibrate(vectors[has_signal], labels))

    def save(self, folder: Path, provenance: Provenance) -> None:
        _DecisionFile(
            threshold=self.threshold,
            error_rate=self.error_rate,
            impostor_deviation=self.impostor_deviation,
            simulated=provenance.simulated,
            **self.rule.save(folder),
        ).save(folder)

    @classmethod
    def load(cls, folder: Path, kind: type[Rule]) -> Self:
        stored = _DecisionFile.load(folder)
        try:
            rule = kind.load(folder, stored.model_extra or {})
        except (KeyError, TypeError, ValueError) as error:
            raise damaged_file_error(folder / "decision.json") from error
        return cls(stored.threshold, stored.error_rate, rule, stored.impostor_deviation)


def is_tie(probabilities: Array) -> Array:
    """Return whether each row of (window, class) has more than one likeliest class."""
    return np.asarray((probabilities > probabilities.max(1, keepdims=True) - _TIE).sum(1) > 1)


def list_scores(scores: dict[str, float], remark: str) -> str:
    """Word the metrics of `Rule.describe_score`."""
    parts = [f"{METRICS[key].name} {METRICS[key].format(value)}" for key, value in scores.items()]
    return f"Against the labels: {' and '.join(parts)} ({remark})."
