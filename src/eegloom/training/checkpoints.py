"""Checkpoints to resume from: atomic, checksummed, and the last two kept."""

import hashlib
import io
from pathlib import Path
from typing import Any

import torch

from eegloom.core.console import log
from eegloom.core.storage import atomic_write
from eegloom.nn.distributed import broadcast_bytes, rank

VERSION = 1
_KEPT = 2


def save_checkpoint(folder: Path, step: int, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic_write(folder / f"step-{step:09d}{_ending(buffer.getvalue())}") as draft:
        draft.write_bytes(buffer.getbuffer())
    for old in checkpoints(folder)[_KEPT:]:
        old.unlink()


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The latest checkpoint that is whole. Process 0 reads it for all."""
    stored = broadcast_bytes(_latest_whole(folder) if rank() == 0 else b"")
    return dict(torch.load(io.BytesIO(stored), "cpu", weights_only=True)) if stored else None


def _latest_whole(folder: Path) -> bytes:
    for path in checkpoints(folder):
        stored = path.read_bytes()
        if path.name.endswith(_ending(stored)):
            return stored
        log.warning("%s is damaged or of another version, so it is set aside.", path)
        path.replace(path.with_suffix(".unusable"))
    return b""


def checkpoints(folder: Path) -> list[Path]:
    """Latest first."""
    return sorted(folder.glob("step-*.pt"), reverse=True)


def _ending(content: bytes) -> str:
    return f"-{hashlib.sha256(content).hexdigest()[:16]}.v{VERSION}.pt"
