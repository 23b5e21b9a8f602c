"""`eegloom tune`, for the study in the current folder."""

import json
import shutil
from functools import partial, reduce
from pathlib import Path
from typing import Any

from eegloom.core.console import log
from eegloom.core.storage import write_csv, write_file
from eegloom.corpus.splitting.assignment import (
    SPLITS_FILE,
    choose_splits,
    keep_people_whole,
    read_ledger,
    with_splits,
)
from eegloom.orchestration.cluster.gpus import claimed_device
from eegloom.orchestration.crossvalidation.inputs import hash_inputs, read_study, write_fold
from eegloom.orchestration.crossvalidation.records import record_command
from eegloom.orchestration.crossvalidation.search import (
    Search,
    Trial,
    check_space,
    choose_space,
    undo_tuning,
)
from eegloom.orchestration.crossvalidation.training import preprocess_fold
from eegloom.orchestration.repository.locks import lock_study, take_turn
from eegloom.study.params import PARAMS, override_file, override_settings
from eegloom.study.settings import Settings
from eegloom.study.tuning_settings import Range

TUNING = Path("tuning")


def tune(changes: dict[str, object], minutes: float | None, *, apply: bool) -> list[Trial]:
    """Search with these `changes` to the section `tuning`. Return the trials, the best first."""
    settings, rows = read_study(changes)
    settings, replaced_earlier = undo_tuning(settings), settings.tuning.replaced
    space = {
        k: v.model_dump() if isinstance(v, Range) else v for k, v in choose_space(settings).items()
    }
    settings = override_settings(settings, {"tuning.space": space})
    check_space(settings, rows)
    label = settings.label
    split = keep_people_whole(rows, settings.split, label)
    splits = choose_splits(rows, split, label, read_ledger(Path(SPLITS_FILE)))
    rows = with_splits(rows, splits, split.by)
    name = hash_inputs(override_settings(settings, {"tuning.trials": 1}), [r.split for r in rows])
    with take_turn(TUNING / ".lock", str(TUNING)), claimed_device(settings.runtime.device):
        write_file(TUNING / ".gitignore", "*\n")
        write_fold(TUNING, Path(settings.data.path).resolve(), rows)
        for_split = override_settings(settings, {"split.by": split.by})
        search = Search(TUNING, for_split, partial(preprocess_fold, TUNING), name)
        trials = search.run(settings.tuning.trials, minutes)
        shutil.rmtree(TUNING / "outputs", ignore_errors=True)
        write_csv(TUNING / "trials.csv", list(map(_tabulate, trials)))
    with record_command("tune", settings) as recorder:
        for trial in sorted(trials):
            recorder.add_point(trial.number, {"held_out_loss": trial.loss})
        winner = {f"best.{key}": json.dumps(value) for key, value in trials[0].changes.items()}
        recorder.update(metrics={"best_held_out_loss": trials[0].loss}, tags=winner)
        recorder.add_artifact(TUNING / "trials.csv")
    if apply:
        _apply(settings, trials, replaced_earlier)
    return trials


def _tabulate(trial: Trial) -> dict[str, object]:
    changes = {key: json.dumps(value) for key, value in trial.changes.items()}
    return {"trial": trial.number, "held_out_loss": trial.loss, **changes}


def _apply(settings: Settings, trials: list[Trial], replaced_earlier: dict[str, Any]) -> None:
    """Write the winner in place of any earlier one, which the folds would not search for again."""
    values = settings.model_dump(mode="json")
    space, count = values["tuning"]["space"], max(trial.number for trial in trials) + 1
    before = {key: reduce(lambda s, n: s.get(n, {}), key.split("."), values) for key in space}
    search = {"tuning.space": space, "tuning.trials": count, "tuning.replaced": before}
    with lock_study():
        override_file(Path(PARAMS), replaced_earlier | before | trials[0].changes | search)
    log.info("%s now has the settings of trial %d. Run `dvc repro`.", PARAMS, trials[0].number)
