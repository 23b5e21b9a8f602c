"""Checkpoints to resume from. Each is written atomically and named with its checksum."""

import hashlib
import io
from pathlib import Path
from typing import Any

import torch

from eegloom.core.console import log
from eegloom.core.storage import atomic_write
from eegloom.nn.distributed import broadcast_bytes, rank

VERSION = 1
_CHECKPOINTS_KEPT = 2


def save_checkpoint(folder: Path, step: int, content: dict[str, Any]) -> None:
    """Write a checkpoint into `folder`, and delete all but the latest two."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic_write(folder / f"step-{step:09d}{_checksum_suffix(buffer.getvalue())}") as draft:
        draft.write_bytes(buffer.getbuffer())
    for old in list_checkpoints(folder)[_CHECKPOINTS_KEPT:]:
        old.unlink()


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """Return the latest undamaged checkpoint, if there is one. Process 0 reads it for all."""
    content = broadcast_bytes(_read_latest_undamaged(folder) if rank() == 0 else b"")
    if not content:
        return None
    return dict(torch.load(io.BytesIO(content), "cpu", weights_only=True))


def list_checkpoints(folder: Path) -> list[Path]:
    """Return the checkpoints in `folder`, latest first."""
    return sorted(folder.glob("step-*.pt"), reverse=True)


def _read_latest_undamaged(folder: Path) -> bytes:
    for path in list_checkpoints(folder):
        content = path.read_bytes()
        if path.name.endswith(_checksum_suffix(content)):
            return content
        log.warning("%s is damaged or of another version, so it is set aside.", path)
        path.replace(path.with_suffix(".unusable"))
    return b""


def _checksum_suffix(content: bytes) -> str:
    return f"-{hashlib.sha256(content).hexdigest()[:16]}.v{VERSION}.pt"
