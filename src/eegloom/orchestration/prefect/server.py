"""A connection to the Prefect server, checked before it is used."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect.client.orchestration import SyncPrefectClient, get_client

from eegloom.core.errors import EegloomError


@contextmanager
def connect_to_prefect() -> Iterator[SyncPrefectClient]:
    """Yield a client, or raise a clear error if the server does not answer."""
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise EegloomError(
                f"The Prefect server at {client.api_url} does not answer ({error}). "
                "Start it with `prefect server start`, or correct PREFECT_API_URL."
            )
        yield client
