"""Keeping MNE's messages off the terminal."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOG_LEVEL_LOCK = threading.RLock()


@contextmanager
def quiet_mne() -> Iterator[None]:
    """Silence MNE in the block. Its log level is global, so threads take turns."""
    import mne  # Slow to import.

    with _LOG_LEVEL_LOCK, mne.use_log_level("error"):
        yield
