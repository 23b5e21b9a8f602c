"""Checkpoints to resume from: atomic, checksummed, and the last two kept."""

import hashlib
import io
from pathlib import Path
from typing import Any

import torch

from eegloom.core.console import log
from eegloom.core.storage import atomic

VERSION = 1
_KEPT = 2


def save_checkpoint(folder: Path, step: int, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(content | {"version": VERSION}, buffer)
    with atomic(folder / f"step-{step:09d}-{_checksum(buffer.getvalue())}.pt") as draft:
        draft.write_bytes(buffer.getbuffer())
    for old in checkpoints(folder)[_KEPT:]:
        old.unlink()


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The latest checkpoint that is whole."""
    for path in checkpoints(folder):
        stored = path.read_bytes()
        if path.stem.endswith(_checksum(stored)):
            content: dict[str, Any] = torch.load(io.BytesIO(stored), "cpu", weights_only=True)
            if content["version"] == VERSION:
                return content
        log.warning("%s is damaged or of another version, so it is set aside.", path)
        path.replace(path.with_suffix(".unusable"))
    return None


def checkpoints(folder: Path) -> list[Path]:
    """Latest first."""
    return sorted(folder.glob("step-*.pt"), reverse=True)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
