"""What the two training stages share."""

from eegloom.orchestration.stage import Stage
from eegloom.core.storage import write_csv
from eegloom.tracking.curves import Curves
from eegloom.training.loop import Job
from eegloom.training.task import State


def job(stage: Stage) -> Job:
    return Job(stage.work, stage.settings.seed, stage.settings.runtime, [Curves(stage.recorder)])


def report_training(stage: Stage, state: State, *, simulated: bool) -> None:
    """Write the curves, and the validation figures of the weights that were kept."""
    for name, rows in (("training", state.training), ("validation", state.validation)):
        marked = [row | {"simulated": simulated} for row in rows]
        write_csv(stage.plots / f"{name}.csv", marked, columns=["step"])
    kept = next((r for r in state.validation if r["step"] == state.best_step), state.validation[-1])
    figures = {name: value for name, value in kept.items() if name != "step"}
    metrics = {"steps": state.step, "kept_step": kept["step"], "validation": figures}
    stage.report(metrics, simulated=simulated)
