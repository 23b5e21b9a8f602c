"""Run the flow in this process."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eegloom.core.errors import EegloomError
from eegloom.orchestration.repository.locks import lock_study
from eegloom.study.params import PARAMS, override_file, read_params


def run_flow(overrides: Mapping[str, Any]) -> None:
    """Write `overrides` to params.yaml, and run the study's flow.

    If Prefect's settings name no server, Prefect starts a temporary one for the run.
    """
    read_params()  # It raises a clear error outside a study.
    with lock_study():
        override_file(Path(PARAMS), overrides)
    # Prefect reads its settings when it is imported.
    os.environ.setdefault("PREFECT_SERVER_ALLOW_EPHEMERAL_MODE", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "120")
    from prefect.flows import load_flow_from_entrypoint

    from eegloom.orchestration.prefect.server import connect_to_prefect

    with connect_to_prefect():
        state = load_flow_from_entrypoint("flows/pipeline.py:pipeline")(return_state=True)
    if not state.is_completed():
        raise EegloomError(state.message)
