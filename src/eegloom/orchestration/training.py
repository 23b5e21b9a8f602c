"""What the two training stages share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eegloom.orchestration.stage import Stage, recorded, stage_process
from eegloom.core.console import log
from eegloom.core.findings import Findings
from eegloom.core.provenance import Provenance
from eegloom.nn.distributed import broadcast_bytes, rank
from eegloom.orchestration.launch import training_process
from eegloom.study.settings import Settings
from eegloom.tracking.curves import Curves
from eegloom.training.curves import History
from eegloom.training.hardware import explain_out_of_memory
from eegloom.training.loop import Job
from eegloom.training.task import State


@dataclass(frozen=True)
class TrainingStage:
    settings: Settings
    job: Job
    _groups: tuple[str, ...]
    _stage: Stage | None
    """Only process 0 has one, as only it writes."""

    def finish(
        self, save: Callable[[Path], None], folder: Path, state: State, provenance: Provenance
    ) -> None:
        """Write the model, the curves, and the validation figures of the weights that were kept."""
        if self._stage is None:
            return
        save(folder)
        steps = np.array([row["step"] for row in state.validation])
        history = History(steps, np.stack(state.window_losses), state.window_labels, provenance)
        history.save(self._stage.plots / "windows.npz")
        kept = next(
            (r for r in state.validation if r["step"] == state.best_step), state.validation[-1]
        )
        figures = {name: value for name, value in kept.items() if name != "step"}
        metrics = {"steps": state.step, "kept_step": kept["step"], "validation": figures}
        losses = kept["loss"], state.validation[0]["loss"]
        log.info(
            "Kept step %d. Its validation loss is %.3g, from %.3g at first.", kept["step"], *losses
        )
        tables = {
            "training.csv": state.training,
            "validation.csv": state.validation,
            "groups.csv": history.rows(self._groups),
        }
        plots = {"groups.png": history.draw(self._groups)}
        self._stage.report(Findings(provenance, metrics, tables=tables, figures=plots))


@contextmanager
def training_stage(name: str, *, section: str) -> Iterator[TrainingStage]:
    """`section` is that of the model's settings in params.yaml."""
    with (
        stage_process() as settings,
        training_process(settings.runtime),
        recorded(name, settings) if rank() == 0 else nullcontext() as stage,
        explain_out_of_memory(section, getattr(settings, section)),
    ):
        folder = Path(broadcast_bytes(bytes(stage.work) if stage else b"").decode())
        hooks = [Curves(stage.recorder)] if stage else []
        yield TrainingStage(
            settings,
            Job(folder, settings.seed, settings.runtime, hooks),
            getattr(settings, section).validation_groups,
            stage,
        )
