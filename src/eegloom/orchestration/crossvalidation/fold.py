"""Training and scoring the folds in parallel."""

import os
import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psutil
from joblib import Parallel, cpu_count, delayed

from eegloom.core.arrays import save_arrays
from eegloom.core.console import log, progress, warnings_only
from eegloom.core.errors import prefix_errors
from eegloom.core.findings import ARRAYS_VERSION
from eegloom.core.processes import exit_when_any_ends, sigterm_interrupts
from eegloom.core.storage import write_json
from eegloom.corpus.regroup import Splits
from eegloom.embedder.config import EmbedderConfig
from eegloom.evaluation.new_files import select_test
from eegloom.evaluation.results import read_json
from eegloom.evaluation.statistics.pooling import ANSWERS_FILE, read_answers
from eegloom.evaluation.systems.names import WITHOUT_SOURCES
from eegloom.evaluation.systems.rivals import Recipe
from eegloom.evaluation.systems.without_sources import list_removable, score_without
from eegloom.evaluation.validate import validate
from eegloom.model import Model
from eegloom.orchestration.cluster.gpus import claimed_device
from eegloom.orchestration.crossvalidation.search import Search, undo_tuning
from eegloom.orchestration.crossvalidation.training import (
    CACHE,
    OpenSplits,
    pretrain,
    train_on,
)
from eegloom.study.params import override_settings
from eegloom.study.settings import Settings
from eegloom.targets.outcome import FoldAnswers
from eegloom.training.loop import Job

_MAX_JOBS = 8  # Each job takes 1 to 2 GB of memory.
_FINISHED = "finished"
_TUNED = "tuned.json"


@dataclass(frozen=True)
class Folds:
    by_folder: Mapping[Path, Settings]
    """A fold's `split.by` only separates training from validation."""
    held_out: str
    """The column whose values the folds test."""
    open_splits: OpenSplits
    jobs: int | None = None

    @property
    def outputs(self) -> list[Path]:
        return [folder / "outputs" for folder in self.by_folder]

    def run(self, *, with_untrained: bool) -> None:
        """Run the folds that have not finished."""
        waiting: list[object] = []
        for folder, settings in self.by_folder.items():
            if not (folder / "outputs" / _FINISHED).exists():
                with warnings_only() if waiting else nullcontext():  # Later folds use the cache.
                    splits = self.open_splits(folder, settings)
                waiting.append(delayed(self._train_and_score)(folder, splits, with_untrained))
        log.info("Training %d of %d folds.", len(waiting), len(self.by_folder))
        self._run_in_parallel("Folds", waiting)

    def refit(self, suspects: list[str]) -> tuple[list[str], FoldAnswers]:
        """Fit finished folds again without those suspect sources that all of them can remove."""
        for outputs in self.outputs:
            suspects = list_removable(EmbedderConfig.load(outputs / "model/embedder"), suspects)
        if not suspects:
            return [], []
        name = f"without-{'-'.join(suspects)}.npz"
        waiting: list[object] = [
            delayed(self._refit)(folder, self.reopen(folder), suspects, name)
            for folder in self.by_folder
            if not (folder / "outputs" / name).exists()
        ]
        self._run_in_parallel(f"Folds without: {', '.join(suspects)}", waiting)
        return suspects, [
            read_answers(outputs / "plots/validate" / ANSWERS_FILE) | read_answers(outputs / name)
            for outputs in self.outputs
        ]

    def reopen(self, folder: Path, *, tuned: bool = True) -> Splits:
        """Return a finished fold's splits. Its corpus stays on disk until `clean_up`."""
        settings, winner = undo_tuning(self.by_folder[folder]), folder / "outputs" / _TUNED
        if tuned and winner.exists():
            settings = override_settings(settings, read_json(winner))
        with warnings_only():
            return self.open_splits(folder, settings)

    def clean_up(self, folder: Path) -> None:
        for scratch in ("corpus", "work", CACHE):
            shutil.rmtree(folder / "outputs" / scratch, ignore_errors=True)

    def _run_in_parallel(self, title: str, calls: list[object]) -> None:
        jobs = max(1, min(self.jobs or min(cpu_count(), _MAX_JOBS), len(calls)))
        with sigterm_interrupts(), progress(title, len(calls), shown=bool(calls)) as advance:
            run = Parallel(
                jobs,
                return_as="generator_unordered",
                initializer=_end_with,
                initargs=(os.getpid(),),
            )
            for _ in run(calls):
                advance()

    def _train_and_score(self, folder: Path, splits: Splits, with_untrained: bool) -> None:
        settings, outputs = self.by_folder[folder], folder / "outputs"
        with (
            prefix_errors(folder.name),
            warnings_only(),
            claimed_device(settings.runtime.device) as device,
        ):
            if settings.tuning.replaced:
                settings = undo_tuning(settings)
                search = Search(outputs, settings, partial(self.open_splits, folder))
                winner = search.run(settings.tuning.trials)[0].changes
                write_json(outputs / _TUNED, winner)
                settings, splits = override_settings(settings, winner), self.reopen(folder)
            job = Job(outputs / "work", settings.seed, settings.runtime)
            pretrained = pretrain(*splits[:2], settings, job)
            embedder, _ = train_on(*splits[:2], pretrained, settings, job.within("embedder"))
            Model.bundle(pretrained.tokenizer, embedder).save(outputs / "model")
            findings = validate(
                Model.load(outputs / "model", device.type, trust_code=True),
                *splits[:2],
                replace(splits.test, held_out=self.held_out),
                settings.evaluation,
                is_fold=True,
                with_untrained=with_untrained,
                recipe=Recipe(settings.embedder, settings.seed),
            )
        findings.save(outputs / "plots/validate")
        findings.save_metrics(outputs / "metrics/validate.json")
        self.clean_up(folder)
        (outputs / _FINISHED).touch()

    def _refit(self, folder: Path, splits: Splits, sources: list[str], name: str) -> None:
        with warnings_only(), claimed_device(self.by_folder[folder].runtime.device) as device:
            embedder = Model.load(folder / "outputs/model", device.type, trust_code=True).embedder
            test = select_test(embedder, splits.test, fewest_labels=1)
            outcome = score_without(sources, embedder, *splits[:2], test)
        arrays = outcome.pack(WITHOUT_SOURCES) | {"simulated": test.simulated}
        save_arrays(folder / "outputs" / name, ARRAYS_VERSION, arrays)
        self.clean_up(folder)


def _end_with(command_pid: int) -> None:
    """End this job when its command is killed."""
    exit_when_any_ends([psutil.Process(command_pid)])
