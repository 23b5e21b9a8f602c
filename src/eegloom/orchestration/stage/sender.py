"""The process that sends a stage's record to MLflow.

MLflow takes seconds to import and to open its store. A separate process does that on another core,
and never competes with training for the GIL.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eegloom.core.console import user_console
from eegloom.core.processes import STOP_SIGNALS


@contextmanager
def sending(folder: Path) -> Iterator[None]:
    """Send the record in `folder` during the block, and then wait until it is all sent."""
    if os.environ.get("EEGLOOM_TRACKING") == "offline":  # It waits for `eegloom sync`.
        yield
        return
    command = [sys.executable, "-P", "-m", __name__, str(folder), str(os.getpid())]
    sender = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield
    finally:
        sender.communicate()


def _send(folder: Path, stage_pid: int) -> None:
    """Send records to MLflow until the stage closes stdin."""
    for number in (signal.SIGINT, *STOP_SIGNALS):
        signal.signal(number, signal.SIG_IGN)
    # These are slow to import, and the stage's process does not need them.
    from eegloom.orchestration.stage.promotion import beats_champion
    from eegloom.tracking.sending import follow_stage

    stage_ended = threading.Event()

    def wait_for_stage() -> None:
        os.read(sys.stdin.fileno(), 1)
        stage_ended.set()

    threading.Thread(target=wait_for_stage, daemon=True).start()
    follow_stage(folder, stage_pid, stage_ended, beats_champion)


if __name__ == "__main__":
    with user_console():
        _send(Path(sys.argv[1]), int(sys.argv[2]))
