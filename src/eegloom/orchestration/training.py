"""What the two training stages share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eegloom.orchestration.stage import Stage, recorded, stage_process
from eegloom.core.console import log
from eegloom.core.storage import write_csv
from eegloom.orchestration.launch import training_process
from eegloom.study.settings import Settings
from eegloom.tracking.curves import Curves
from eegloom.training.curves import History
from eegloom.training.hardware import enough_memory
from eegloom.training.loop import Job
from eegloom.training.ranks import from_first, rank
from eegloom.training.task import State


@dataclass(frozen=True)
class TrainingStage:
    settings: Settings
    job: Job
    _groups: tuple[str, ...]
    _stage: Stage | None
    """Only process 0 has one, as only it writes."""

    def finish(
        self, save: Callable[[Path], None], folder: Path, state: State, *, simulated: bool
    ) -> None:
        """Write the model, the curves, and the validation figures of the weights that were kept."""
        if self._stage is None:
            return
        save(folder)
        for name, rows in (("training", state.training), ("validation", state.validation)):
            marked = [row | {"simulated": simulated} for row in rows]
            write_csv(self._stage.plots / f"{name}.csv", marked, columns=["step"])
        steps = np.array([row["step"] for row in state.validation])
        history = History(steps, np.stack(state.window_losses), state.window_labels, simulated)
        history.save(self._stage.plots / "windows.npz")
        history.draw(self._groups, self._stage.plots / "groups.png")
        write_csv(self._stage.plots / "groups.csv", history.rows(self._groups), columns=["step"])
        kept = next(
            (r for r in state.validation if r["step"] == state.best_step), state.validation[-1]
        )
        figures = {name: value for name, value in kept.items() if name != "step"}
        metrics = {"steps": state.step, "kept_step": kept["step"], "validation": figures}
        losses = kept["loss"], state.validation[0]["loss"]
        log.info(
            "Kept step %d. Its validation loss is %.3g, from %.3g at first.", kept["step"], *losses
        )
        self._stage.report(metrics, simulated=simulated)


@contextmanager
def training_stage(name: str, *, section: str) -> Iterator[TrainingStage]:
    """`section` is that of the model's settings in params.yaml."""
    with (
        stage_process() as settings,
        training_process(settings.runtime),
        recorded(name, settings) if rank() == 0 else nullcontext() as stage,
        enough_memory(section, getattr(settings, section)),
    ):
        folder = Path(from_first(bytes(stage.work) if stage else b"").decode())
        hooks = [Curves(stage.recorder)] if stage else []
        yield TrainingStage(
            settings,
            Job(folder, settings.seed, settings.runtime, hooks),
            getattr(settings, section).validation_groups,
            stage,
        )
