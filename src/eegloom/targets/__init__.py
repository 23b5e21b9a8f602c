"""The kinds of problem. Each owns its folds, metrics, chance level, baselines and figures."""

from typing import Literal

from eegloom.targets.base import Target
from eegloom.targets.classes import Classes
from eegloom.targets.identity import Identity

TargetKind = Literal["identity", "classes"]

TARGETS: dict[TargetKind, type[Target]] = {"identity": Identity, "classes": Classes}


def infer_kind(label: str) -> TargetKind:
    """Return the kind of target that `embedder.target: auto` stands for."""
    return "identity" if label == "subject" else "classes"
