"""What a stage has to tell MLflow. It waits in a folder until it has been delivered."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from eegloom.core.section import Section
from eegloom.core.storage import Stored

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]

ARTIFACTS = "artifacts"
MODEL = "model"
_POINTS = "points.jsonl"


class ServingSignature(Section):
    """What a served model takes and gives. MLflow reads -1 as any size."""

    channels: tuple[str, ...] = ()
    rate_hz: float = 200
    dimensions: int = -1


class Candidate(Section):
    """A model to register, and its claim to be champion."""

    metric: str
    score: float | None
    """None if it has trained on too many of the validation people."""
    higher_is_better: bool
    validation_data: str
    """A hash of the validation recordings. Scores are compared only on the same ones."""
    corpus: str = ""
    """Where they are. On other recordings than the champion's, it is scored anew there."""
    served: ServingSignature = ServingSignature()


class Record(Stored):
    FORMAT: ClassVar[str] = "record"

    id: str
    experiment: str
    pipeline_run: str
    stage: str
    started_ms: int
    ended_ms: int | None = None
    status: Status = "RUNNING"
    params: dict[str, str]
    tags: dict[str, str]
    shared_tags: dict[str, str]
    """These go on the parent run too."""
    metrics: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    candidate: Candidate | None = None


class Point(Section):
    step: int
    time_ms: int
    figures: dict[str, Any]


def append_point(folder: Path, point: Point) -> None:
    # The line break comes first, so that a line cut short by a crash spoils no other.
    with (folder / _POINTS).open("a", encoding="utf-8") as file:
        file.write("\n" + json.dumps(point.model_dump()))


def read_points(folder: Path) -> list[Point]:
    path = folder / _POINTS
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return [Point(**json.loads(line)) for line in lines if line.endswith("}}")]


def flatten_keys(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        key = prefix + name
        flat |= flatten_keys(value, f"{key}.") if isinstance(value, Mapping) else {key: value}
    return flat


def mlflow_key(name: str) -> str:
    """MLflow's keys take few characters, and nothing that looks like a way out of a folder."""
    plain = re.sub(r"[^\w ./-]|\.(?=[./]|$)|(?:^|(?<=/))[./]|/$", "_", name)[-200:]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
