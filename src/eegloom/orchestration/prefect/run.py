"""The start and the end of a flow run."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import State
from prefect.runtime import deployment, flow_run
from prefect.states import Completed, Failed

from eegloom.orchestration.graph import Node, locked_hash, read_graph
from eegloom.orchestration.prefect.tasks import logged_dvc
from eegloom.orchestration.results import continue_from_latest_results, publish_results
from eegloom.study.params import PARAMS, override_file, read_params
from eegloom.tracking.record import flatten_keys


def start_run(overrides: Mapping[str, Any]) -> dict[str, Node]:
    """A deployed run works in a clone of its own, and a local one in the study."""
    override_file(Path(PARAMS), overrides)
    if deployment.id:
        continue_from_latest_results()
    return read_graph()


def end_run(graph: Mapping[str, Node], states: Mapping[str, State]) -> State:
    """Publish the results if every stage succeeded, and a summary in any case."""
    failed = {name: state for name, state in states.items() if not state.is_completed()}
    metrics = {name: graph[name].metrics for name in states if name not in failed}
    notes = [f"**{name} failed:** {state.message}" for name, state in failed.items()]
    if deployment.id and not failed:
        run = publish_results(f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{flow_run.id[-8:]}")
        notes.append(f"To bring the results into a checkout: `eegloom results {run}`")
    if deployment.id and (paths := [path for own in metrics.values() for path in own]):
        logged_dvc(flow_run.id)("pull", "--quiet", *paths)

    name = read_params().tracking.name
    lines = [f"# {name}", *notes, _mlflow_link(name, finished=not failed)]
    lines.append(_table("Stage", "State", {name: state.name for name, state in states.items()}))
    for stage in reversed(metrics):
        for path in metrics[stage]:
            figures = flatten_keys(json.loads(Path(path).read_text(encoding="utf-8")))
            heading = f"## {stage}" + (
                " (simulated data)" if figures.pop("simulated", False) else ""
            )
            lines += [heading, _table("Metric", "Value", figures)]
    create_markdown_artifact("\n\n".join(lines), key="eegloom-summary", description=name)
    for name, state in failed.items():
        return Failed(name=state.name, message=f"{name}: {state.message}")
    return Completed(message=" ".join(notes) or None)


def _mlflow_link(name: str, *, finished: bool) -> str:
    from eegloom.tracking.links import find_run_page  # Only now, as MLflow is slow to import.

    tags = {"eegloom.pipeline_run": flow_run.id}
    # A run in which no stage ran links to the one that made its model.
    if finished and (model := locked_hash("outputs/model")):
        tags["dvc.outs.outputs/model"] = model
    try:
        page = find_run_page(name, tags)
    except Exception as error:  # The results are good whatever ails MLflow.
        get_run_logger().warning("MLflow does not answer: %.200s", error)
        page = None
    return f"[The run in MLflow]({page})" if page else "MLflow has no record of this run yet."


def _table(left: str, right: str, rows: Mapping[str, Any]) -> str:
    cells = (f"| {k} | {f'{v:.4g}' if isinstance(v, float) else v} |" for k, v in rows.items())
    return "\n".join([f"| {left} | {right} |", "|---|---|", *cells])
