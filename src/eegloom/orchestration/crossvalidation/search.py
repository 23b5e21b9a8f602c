"""Searching settings with Optuna, by the loss on held-out training and validation people."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from eegloom.core.console import log, progress, warnings_only
from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.corpus.regroup import Splits
from eegloom.orchestration.crossvalidation.training import (
    Pretrained,
    list_pretrained,
    pretrain,
    train_on,
)
from eegloom.recordings.listing.manifest import Row
from eegloom.study.checks import check_later_stages
from eegloom.study.params import override_settings
from eegloom.study.settings import Settings
from eegloom.study.tuning_settings import Range, Space
from eegloom.targets import TARGETS
from eegloom.training.loop import Job

if TYPE_CHECKING:
    import optuna

_FOR_LABELS: Space = {
    "embedder.trunks": [
        ["auto"],
        ["auto", "dynamics", "correlation"],
        ["band_power", "csp", "filter_bank"],
        ["amplitude", "covariance", "partial_correlation"],
        ["canonical", "evoked", "narrow_band", "waveform"],
    ],
    "embedder.highest_hz": [20, 30, 45, 75],
    "embedder.bands": [10, 20, 40, 64],
}
_FOR_PEOPLE: Space = {
    "embedder.highest_hz": [30, 45, 75],
    "embedder.bands": [20, 40, 64],
    "embedder.spatial_filters": [8, 16, 32],
    "embedder.learning_rate": Range(low=1e-3, high=2e-2, log=True),
}
# A loss compares only within one task.
_OF_THE_TASK = ("label", "target", "enrol_by", "best_by", "best_is", "events", "background")
_RANDOM_TRIALS = 8


class Trial(NamedTuple):
    number: int
    loss: float
    changes: dict[str, Any]


def choose_space(settings: Settings) -> Space:
    is_predicted = TARGETS[settings.embedder.possible_kinds[0]].trains_on_labels
    return settings.tuning.space or (_FOR_LABELS if is_predicted else _FOR_PEOPLE)


def check_space(settings: Settings, rows: Sequence[Row]) -> None:
    """Refuse a key that cannot be tuned, and any choice or end of a range that is not valid."""
    for key, values in choose_space(settings).items():
        with prefix_errors(f"The search space's {key}"):
            section, _, name = key.partition(".")
            if section not in ("embedder", "preprocess") or name in _OF_THE_TASK:
                raise EegloomError(
                    "tune only settings of embedder and preprocess that keep the task"
                )
            if not values:
                raise EegloomError("it has no choices")
            for value in (values.low, values.high) if isinstance(values, Range) else values:
                changed = override_settings(settings, {key: value})
                check_later_stages(rows, changed, has_modules=False)


def undo_tuning(settings: Settings) -> Settings:
    """Return the settings as they were before `eegloom tune --apply`."""
    return override_settings(settings, {**settings.tuning.replaced, "tuning.replaced": {}})


@dataclass
class Search:
    """A search whose trials are kept in `folder`, so that it resumes. Trial 0 changes nothing."""

    folder: Path
    settings: Settings
    open_splits: Callable[[Settings], Splits]
    """Only the training and validation splits are read."""
    name: str = "search"
    """Trials under another name are of other settings, data or code."""
    _opened: tuple[object, Splits] | None = None
    _pretrained: dict[str, Pretrained] = field(default_factory=dict)

    def run(self, trials: int, minutes: float | None = None) -> list[Trial]:
        """Try settings until either budget is spent. Return those that worked, the best first."""
        import optuna
        from optuna.storages.journal import JournalFileBackend

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.folder.mkdir(parents=True, exist_ok=True)
        journal = JournalFileBackend(str(self.folder / "optuna.log"))
        storage = optuna.storages.JournalStorage(journal)
        study = optuna.create_study(storage=storage, study_name=self.name, load_if_exists=True)
        deadline = time.monotonic() + 60 * (minutes or math.inf)
        tried = [trial for trial in study.trials if trial.state.is_finished()]
        with progress("Trials", trials - len(tried), shown=trials > len(tried)) as advance:
            for number in range(len(tried), trials):
                # A seed for each trial makes a resumed search the same as an unbroken one.
                seed = (self.settings.seed + number) % 2**32
                study.sampler = optuna.samplers.TPESampler(
                    n_startup_trials=_RANDOM_TRIALS, seed=seed
                )
                self._try(study, number)
                advance()
                if time.monotonic() > deadline:
                    break
        return sorted(_list_trials(study), key=lambda trial: (trial.loss, trial.number))

    def _try(self, study: "optuna.Study", number: int) -> None:
        from optuna.trial import TrialState

        trial, space = study.ask(), choose_space(self.settings) if number else {}
        changes = {key: _suggest(trial, key, values) for key, values in space.items()}
        trial.set_user_attr("trial", {"number": number, "changes": changes})
        known = next((each.loss for each in _list_trials(study) if each.changes == changes), None)
        try:
            study.tell(trial, self._measure_loss(changes) if known is None else known)
        except EegloomError as error:
            if not number:
                raise
            log.warning("Trial %d failed with %s: %s", number, json.dumps(changes), error)
            study.tell(trial, state=TrialState.FAIL)

    def _measure_loss(self, changes: dict[str, Any]) -> float:
        settings = override_settings(self.settings, changes)
        job = Job(seed=settings.seed, runtime=settings.runtime)
        with warnings_only():
            if not self._opened or self._opened[0] != settings.preprocess:
                self._opened = None  # A failure leaves half a corpus.
                self._opened = settings.preprocess, self.open_splits(settings)
            splits = self._opened[1][:2]
            key = repr((settings.preprocess, sorted(list_pretrained(settings))))
            if key not in self._pretrained:
                self._pretrained[key] = pretrain(*splits, settings, job)
            embedder, state = train_on(*splits, self._pretrained[key], settings, job)
        kept = next(row for row in state.validation if row["step"] == state.best_step)
        return float(kept[embedder.config.target.best_by])


def _suggest(trial: "optuna.Trial", key: str, values: list[Any] | Range) -> Any:
    if not isinstance(values, Range):  # Optuna's choices cannot be lists.
        return json.loads(trial.suggest_categorical(key, list(map(json.dumps, values))))
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(key, values.low, values.high, log=values.log)
    return trial.suggest_float(key, values.low, values.high, log=values.log)


def _list_trials(study: "optuna.Study") -> Iterator[Trial]:
    for trial in study.trials:
        if trial.value is not None:
            yield Trial(loss=trial.value, **trial.user_attrs["trial"])
