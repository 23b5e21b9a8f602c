"""File locks, so that concurrent commands do not overwrite each other's changes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from eegloom.core.console import log

SCRATCH = ".eegloom"


@contextmanager
def take_turn(lock_file: Path, what: str) -> Iterator[None]:
    """Hold `lock_file` during the block, and log a message if that means waiting for it."""
    lock = FileLock(lock_file.absolute())
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another command that is changing %s.", what)
        held = lock.acquire()
    with held:
        yield


def lock_study() -> AbstractContextManager[None]:
    """Hold this while changing this study's recordings, splits, settings or git history."""
    return take_turn(Path(SCRATCH, "study.lock"), "this study")
