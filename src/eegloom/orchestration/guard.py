"""Run the command in the arguments, and end it when the pipe on standard input closes.

The pipe closes when the parent process ends, even by a kill, so the command never outlives it.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from eegloom.core.console import INTERRUPTED_STATUS
from eegloom.core.processes import process_tree


def _end_when_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), process_tree(sys.argv[1:], stdin=subprocess.DEVNULL) as child:
        threading.Thread(target=_end_when_input_closes, daemon=True).start()
        sys.exit(child.wait())
    sys.exit(INTERRUPTED_STATUS)
