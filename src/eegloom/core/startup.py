"""A quicker start and exit for eegloom's own processes, but not for programs that import it."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Make the garbage collector run seldom, and not at exit.

    Importing torch and MLflow makes a million objects, and scanning them takes seconds.
    """
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
