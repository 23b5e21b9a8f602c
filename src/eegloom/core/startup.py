"""A quicker start and exit for eegloom's own processes. The library leaves its host's alone."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Importing torch and MLflow makes a million objects; scanning them takes seconds."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
