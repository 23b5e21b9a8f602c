"""Cross-validating a small study within its validate stage, from the corpus that it has."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.corpus.regroup import Splits, regroup
from eegloom.corpus.splitting.label import Label
from eegloom.embedder.config import EmbedderConfig
from eegloom.embedder.fitting.selection import with_label
from eegloom.evaluation.results import CrossValidation
from eegloom.evaluation.statistics.units import find_units
from eegloom.orchestration.crossvalidation.fold import Folds
from eegloom.orchestration.crossvalidation.publish import publish_folds
from eegloom.orchestration.crossvalidation.training import list_pretrained
from eegloom.recordings.listing.manifest import SPLITS
from eegloom.study.listed_settings import lift_restriction
from eegloom.study.params import override_settings
from eegloom.study.plan_folds import FoldPlan, plan_folds
from eegloom.study.settings import Settings

_ENOUGH_UNITS = 20
_MOST_WINDOWS = 50_000


def crossvalidate_if_small(
    splits: Splits,
    config: EmbedderConfig,
    settings: Settings,
    work: Path,
    out: Path,
    origin: Mapping[str, str],
) -> CrossValidation | None:
    """Run the folds in `work` and write their result to `out`, if one split would say little."""
    settings = lift_restriction(settings)
    if not (
        settings.evaluation.folds and config.target.trains_on_labels and _is_small(splits, config)
    ):
        return None
    changes: dict[str, object] = {
        "embedder.target": config.target_kind,
        "embedder.int8": False,
        "evaluation.eegnet_steps": 0,
        "evaluation.rivals": {},
        "runtime.device": settings.runtime.evaluation_device,
    }
    settings = override_settings(settings, changes)
    entries = [entry for corpus in splits for entry in corpus.entries]
    label = Label(config.label, config.target_kind, {e.row.path: e.classes for e in entries})
    try:
        if list_pretrained(settings) or any("preprocess." in k for k in settings.tuning.replaced):
            raise EegloomError(
                "Each fold must pretrain or filter anew: run `eegloom crossvalidate`."
            )
        rows = [entry.row for entry in entries]
        plans = plan_folds(rows, settings.split, label, settings.evaluation.folds)
        by_name = {plan.name: plan for plan in plans}
        by_folder = dict.fromkeys((work / name for name in by_name), settings)
        folds = Folds(by_folder, plans[0].held_out, partial(_regroup, splits, by_name), jobs=1)
        log.info("The study is small, so it is cross-validated. evaluation.folds=0 skips that.")
        folds.run(with_untrained=False)
        return publish_folds(folds, settings, out, origin)
    except EegloomError as error:
        log.warning("The study is small, but is not cross-validated. %s", error)
        return None


def _is_small(splits: Splits, config: EmbedderConfig) -> bool:
    """Return whether few people are tested, whom the user has not chosen."""
    labelled = [with_label(corpus, config.label) for corpus in splits]
    is_stated = any(entry.row.split == "test" for entry in splits.test.entries)
    is_quick = sum(map(len, labelled)) <= _MOST_WINDOWS
    return not is_stated and is_quick and find_units(labelled[-1]).total < _ENOUGH_UNITS


def _regroup(splits: Splits, plans: Mapping[str, FoldPlan], folder: Path, _: Settings) -> Splits:
    plan = plans[folder.name]
    paths = ({row.path for row in plan.rows if row.split == name} for name in SPLITS)
    corpora = (
        regroup(splits, like, split_paths) for like, split_paths in zip(splits, paths, strict=True)
    )
    return Splits(*(replace(corpus, held_out=plan.by) for corpus in corpora))
