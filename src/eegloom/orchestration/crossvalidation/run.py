"""Cross-validation. Each fold is trained anew, and the folds share only the filtered recordings."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from eegloom.orchestration.stage.frame import DATA_HASH
from eegloom.core.errors import EegloomError
from eegloom.corpus.build.assembly import read_trial_classes
from eegloom.corpus.store import EVENT
from eegloom.evaluation.results import CrossValidation
from eegloom.orchestration.crossvalidation.fold import Folds
from eegloom.orchestration.crossvalidation.folder import claim_folder
from eegloom.orchestration.crossvalidation.inputs import hash_inputs, read_study, write_fold
from eegloom.orchestration.crossvalidation.publish import publish_folds
from eegloom.orchestration.crossvalidation.search import check_space, undo_tuning
from eegloom.orchestration.crossvalidation.training import CACHE, preprocess_fold
from eegloom.orchestration.stage.lineage import content_hash, source_tags
from eegloom.study.params import override_settings, write_params
from eegloom.study.plan_folds import plan_folds
from eegloom.study.settings import Settings
from eegloom.targets import TARGETS
from eegloom.targets.base import are_time_locked


def crossvalidate(
    folds: int | None,
    out: Path,
    *,
    changes: Mapping[str, object] | None = None,
    per_person: bool = False,
    quick: bool = False,
    jobs: int | None = None,
    permutations: int = 0,
    over_time: bool = False,
    finish: Callable[[CrossValidation], None] | None = None,
) -> CrossValidation:
    """Run each fold of the study in the current folder in `out`, and combine them.

    The arguments are the options of `eegloom crossvalidate`. With `folds` as None, each value of
    `split.by` is left out in turn. `finish` gets the result while `out` is still locked.
    """
    settings, rows = read_study(changes or {})
    _check_analyses(settings, permutations, over_time=over_time)
    if is_nested := bool(settings.tuning.replaced):
        check_space(undo_tuning(settings), rows)
    data, out = Path(settings.data.path).resolve(), out.resolve()
    label = settings.label
    if label.column == EVENT:
        label = replace(label, trial_classes=read_trial_classes(data, rows, settings.preprocess))
    plans = plan_folds(rows, settings.split, label, folds, per_person=per_person)
    with_untrained = not quick and all(plan.tests_several_people for plan in plans)
    splits = [(plan.name, [row.split for row in plan.rows]) for plan in plans]
    made_from = hash_inputs(settings, splits, with_untrained)
    commit = source_tags().get("mlflow.source.git.commit", "none")
    origin = {"Commit": commit, DATA_HASH: content_hash(Path(settings.data.path))}
    with claim_folder(out, made_from):
        write_params(out / "settings.yaml", settings)
        for plan in plans:
            write_fold(out / plan.name, data, plan.rows)
        running = Folds(
            {out / plan.name: override_settings(settings, {"split.by": plan.by}) for plan in plans},
            plans[0].held_out,
            # Folds that tune side by side may filter differently, so each has its own cache.
            partial(preprocess_fold, cache=None if is_nested else out / CACHE),
            jobs,
        )
        running.run(with_untrained=with_untrained)
        result = publish_folds(running, settings, out, origin, permutations, over_time=over_time)
        shutil.rmtree(out / CACHE, ignore_errors=True)
        if finish:
            finish(result)
        return result


def _check_analyses(settings: Settings, permutations: int, *, over_time: bool) -> None:
    embedder = settings.embedder
    if permutations and embedder.target == "events":
        raise EegloomError("Events need no --permutations: chance is found by shifting them.")
    if permutations and not TARGETS[embedder.possible_kinds[0]].trains_on_labels:
        raise EegloomError("--permutations is for classes or a value. Set embedder.label to one.")
    are_trials = are_time_locked(embedder.label, settings.preprocess)
    if over_time and not (are_trials and "classes" in embedder.possible_kinds):
        raise EegloomError(
            "--over-time is for classes of trials of up to 10 s. Set embedder.label to event."
        )
