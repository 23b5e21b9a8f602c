"""The kinds of problem. Each owns its folds, metrics, chance level, baselines and figures."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from eegloom.corpus.label_types import infer_label_type
from eegloom.corpus.splitting.label import MOST_NUMBERED_CLASSES
from eegloom.corpus.store import EVENT, Corpus
from eegloom.targets.base import Target, belongs_to
from eegloom.targets.classes.target import ClassesTarget
from eegloom.targets.events.target import EventsTarget
from eegloom.targets.identity.target import IdentityTarget
from eegloom.targets.value import ValueTarget

TargetKind = Literal["identity", "classes", "value", "events"]

TARGETS: dict[TargetKind, type[Target]] = {
    "identity": IdentityTarget,
    "classes": ClassesTarget,
    "value": ValueTarget,
    "events": EventsTarget,
}


def possible_kinds(label: str) -> Sequence[TargetKind]:
    """Return what `embedder.target: auto` may stand for, going by the label's name alone."""
    if label == "subject":
        return ["identity"]
    return ["classes"] if label == EVENT else ["classes", "value"]


def infer_kind(label: str, training: Corpus) -> TargetKind:
    """Return what `auto` stands for, given the training windows that have the label.

    Numbers may only name classes, such as conditions 1 to 8 or groups 0 to 2. They are a value if
    most are in one recording only, or if each person has one and they are many or mostly unique.
    """
    kinds = possible_kinds(label)
    if "value" not in kinds:
        return kinds[0]
    is_personal = belongs_to(training, label, "subject")
    _, owners = training.numbered("subject" if is_personal else "recording")
    first_windows = np.unique(owners, return_index=True)[1]
    cells, counts = np.unique(training.subset(first_windows).labels(label), return_counts=True)
    # One mistyped age must lead to a message, and not to a class for each number.
    are_numbers = np.mean([infer_label_type([cell]) == "number" for cell in cells]) > 0.5
    hardly_repeat = len(counts) > 2 and np.median(counts) < 2
    are_many = is_personal and len(counts) > MOST_NUMBERED_CLASSES
    return "value" if are_numbers and (hardly_repeat or are_many) else "classes"
