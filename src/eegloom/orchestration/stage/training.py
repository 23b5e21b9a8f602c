"""What the stages that train a model share: processes, checkpoints and curves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eegloom.orchestration.stage.frame import Stage, open_stage, stage_process
from eegloom.core.console import log
from eegloom.core.findings import Findings
from eegloom.core.provenance import Provenance
from eegloom.nn.distributed import broadcast_bytes, rank
from eegloom.orchestration.cluster.launch import training_process
from eegloom.study.settings import Settings
from eegloom.tracking.curves import Curves
from eegloom.training.curves import History
from eegloom.training.hardware import explain_out_of_memory
from eegloom.training.loop import Job
from eegloom.training.settings import RuntimeSettings
from eegloom.training.task import State


@dataclass(frozen=True)
class TrainingStage:
    """A running stage, as each of its training processes sees it."""

    settings: Settings
    job: Job
    _validation_groups: tuple[str, ...]
    _stage: Stage | None
    """The stage that writes outputs and records. Every process but the first has None."""

    def pass_on(self, save: Callable[[Path], None], folder: Path, provenance: Provenance) -> None:
        """Write a model that was trained elsewhere, unchanged, as the stage's output."""
        if self._stage:
            save(folder)
            self._stage.report(Findings(provenance, {"steps": 0}, documents={"none.json": {}}))

    def finish(
        self, save: Callable[[Path], None], folder: Path, state: State, provenance: Provenance
    ) -> None:
        """Write the model, the curves, and the validation metrics of the weights that were kept."""
        if self._stage is None:
            return
        save(folder)
        steps = np.array([row["step"] for row in state.validation])
        history = History(steps, np.stack(state.window_losses), state.window_labels, provenance)
        history.save(self._stage.plots / "windows.npz")
        by_step = {row["step"]: row for row in state.validation}
        first, last = state.validation[0], state.validation[-1]
        kept = last if state.best_step is None else by_step.get(state.best_step, last)
        if state.step:
            message = "Kept step %d. Its validation loss is %.3g, from %.3g at first."
            log.info(message, kept["step"], kept["loss"], first["loss"])
        else:
            log.info("The validation loss is %.3g, with no gradient steps.", kept["loss"])
        metrics = {
            "steps": state.step,
            "kept_step": kept["step"],
            "validation": {name: value for name, value in kept.items() if name != "step"},
        }
        tables = {
            "training.csv": state.training,
            "validation.csv": state.validation,
            "groups.csv": history.rows(self._validation_groups),
        }
        figures = {"groups.png": history.draw(self._validation_groups)}
        self._stage.report(Findings(provenance, metrics, tables=tables, figures=figures))


def _choose_runtime(stage: str, settings: Settings) -> RuntimeSettings:
    """A stage that takes no step runs on a CPU worker, in one process."""
    alone = {"device": "cpu", "processes": 1, "hosts": 1, "compile": False}
    return (
        settings.runtime.model_copy(update=alone) if settings.is_idle(stage) else settings.runtime
    )


@contextmanager
def training_stage(name: str, *, section: str) -> Iterator[TrainingStage]:
    """Run the block as the stage `name`, once in each training process.

    `section` names the model's section of params.yaml, such as "tokenizer".
    """
    with (
        stage_process() as all_settings,
        training_process(runtime := _choose_runtime(name, all_settings)),
        open_stage(name, all_settings) if rank() == 0 else nullcontext() as stage,
    ):
        settings = stage.settings if stage else all_settings
        model_settings = getattr(settings, section)
        checkpoints = Path(broadcast_bytes(bytes(stage.work) if stage else b"").decode())
        hooks = [Curves(stage.recorder)] if stage else []
        job = Job(checkpoints, settings.seed, runtime, hooks)
        with explain_out_of_memory(section, model_settings):
            yield TrainingStage(settings, job, model_settings.validation_groups, stage)
