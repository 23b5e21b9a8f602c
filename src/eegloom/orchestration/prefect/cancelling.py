"""End a cancelled run that Prefect no longer watches.

Prefect stops listening for a run's cancellation once its server has been away for half a minute.
A stage would then train on, and hold its worker, after the user has cancelled it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from prefect import get_client
from prefect.runtime import flow_run
from prefect.states import Cancelled

from eegloom.core.processes import terminate_self
from eegloom.orchestration.prefect.server import read_state

_POLL_S = 5


@contextmanager
def ending_if_cancelled() -> Iterator[None]:
    """Send this process SIGTERM if its flow run is cancelled in the block, as Prefect would."""
    done = threading.Event()
    threading.Thread(target=_watch, args=(UUID(flow_run.id), done), daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch(run: UUID, done: threading.Event) -> None:
    with get_client(sync_client=True) as client:
        while not done.wait(_POLL_S):
            state = read_state(client, run)
            cancelled = state.is_cancelling() or state.is_cancelled()
            if cancelled and not done.wait(_POLL_S):  # If Prefect still listens, it goes first.
                client.set_flow_run_state(run, Cancelled())
                terminate_self()
                return
