"""The kinds of problem. Each owns its folds, metrics, chance level, baselines and figures."""

from typing import Literal

from eegloom.targets.base import Target
from eegloom.targets.classes import ClassesTarget
from eegloom.targets.identity import IdentityTarget

TargetKind = Literal["identity", "classes"]

TARGETS: dict[TargetKind, type[Target]] = {"identity": IdentityTarget, "classes": ClassesTarget}


def infer_kind(label: str) -> TargetKind:
    """Return the kind of target that `embedder.target: auto` stands for."""
    return "identity" if label == "subject" else "classes"
