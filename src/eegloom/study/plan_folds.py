"""Assigning a study's recordings to the folds of a cross-validation, stratified by the label."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.corpus.settings import SplitSettings
from eegloom.corpus.splitting.assignment import (
    SplitUnit,
    choose_splits,
    group_units,
    keep_people_whole,
    natural_order,
    pool_units,
    with_splits,
)
from eegloom.corpus.splitting.kfold import stratified_group_kfold
from eegloom.corpus.splitting.label import Label, Stratum, group_rows
from eegloom.corpus.splitting.label_gaps import count_by_value, find_label_gap
from eegloom.recordings.listing.manifest import Row, Split

_FEWEST_OTHER_PEOPLE = 4


@dataclass(frozen=True)
class FoldPlan:
    name: str
    rows: list[Row]
    """The study's recordings, each with its split in this fold."""
    held_out: str
    """The column whose values the fold tests."""
    by: str
    """The fold's `split.by`: the column that separates training from validation."""

    @property
    def tests_several_people(self) -> bool:
        tested = [row for row in self.rows if row.split == "test"]
        return self.held_out == "subject" and len(group_units(tested, "subject")) > 1


def plan_folds(
    rows: Sequence[Row],
    settings: SplitSettings,
    label: Label,
    count: int | None,
    *,
    per_person: bool = False,
) -> list[FoldPlan]:
    """Assign the values of `split.by` to `count` folds. None means leave-one-out.

    With `per_person`, each person gets folds that hold only their own recordings. Every fold that
    is returned can be trained.
    """
    rows = [row.model_copy(update={"split": ""}) for row in rows]
    if not per_person:
        return _plan(rows, keep_people_whole(rows, settings, label), label, count, "")
    if label.belongs_to_people(rows):
        raise EegloomError(
            f"'{label.column}' (embedder.label) belongs to the person, so a model of one person "
            "has nothing to tell apart. Leave out --per-person."
        )
    if settings.by == "subject" or label.is_identity:
        raise EegloomError(
            "--per-person holds out each person's own sessions or recordings, for classes or a "
            "value. Set split.by to session or recording, and embedder.label to such a column."
        )
    plans = []
    people = group_rows(rows, lambda row: row.label("subject"))
    for number, person in enumerate(sorted(people, key=natural_order)):
        person_rows, prefix = people[person], f"person-{number}-"
        units = len(group_units(person_rows, settings.by))
        with prefix_errors(f"Subject {person}"):
            plans += _plan(person_rows, settings, label, count and min(count, units), prefix)
    return plans


def _plan(
    rows: list[Row], settings: SplitSettings, label: Label, count: int | None, prefix: str
) -> list[FoldPlan]:
    groups = group_units(rows, settings.by)
    strata = label.stratify(groups)
    pools = [sorted(pool, key=_order) for pool in pool_units(rows, settings.by)]
    most = max(map(len, pools))
    count = count or most
    _check_count(rows, count, most, settings.by, label)
    plans, by_pool = [], [_split_units(pool, strata, count) for pool in pools]
    for fold in range(count):
        name = f"{prefix}fold-{fold}-of-{count}"
        tested = [row for folds in by_pool for unit in folds[fold] for row in groups[unit]]
        with prefix_errors(name):
            assigned, by = _choose_validation(_assign(rows, tested, "test"), settings, label)
        if gap := find_label_gap(assigned, label, ["train", "validation"]):
            raise EegloomError(
                f"In {name}, the {gap}. {count_by_value(rows, settings.by, label)}. Beside each "
                "fold's test, two values need two each. With three each, more folds or "
                "--leave-one-out achieve that. Otherwise add recordings."
            )
        plans.append(FoldPlan(name, assigned, settings.by, by))
    return plans


def _split_units(
    units: Sequence[SplitUnit], strata: Mapping[SplitUnit, Stratum], count: int
) -> list[list[SplitUnit]]:
    """Return the units that each fold holds out."""
    distinct = sorted({strata[unit] for unit in units}, key=sorted)
    numbers = np.array([distinct.index(strata[unit]) for unit in units])
    masks = stratified_group_kfold(np.arange(len(units)), numbers, count)
    return [list(compress(units, mask)) for mask in masks]


def _check_count(rows: list[Row], count: int, units: int, by: str, label: Label) -> None:
    if by != "subject":
        if not 1 < count <= units:
            what = "recordings of a person" if by == "recording" else f"values of {by} (split.by)"
            raise EegloomError(f"{max(count, 2)} folds need as many {what}, but there are {units}.")
        return
    fewest = 2 if label.is_identity else 1
    if units < fewest * count or units - len(range(0, units, count)) < _FEWEST_OTHER_PEOPLE:
        remedy = "Change --folds, or add people."
        if not label.belongs_to_people(rows):
            remedy += " To hold out sessions or recordings, set split.by."
        raise EegloomError(
            f"{count} folds need more people than {units}. Each fold needs {fewest}, and "
            f"{_FEWEST_OTHER_PEOPLE} others. {remedy}"
        )


def _choose_validation(
    rows: list[Row], settings: SplitSettings, label: Label
) -> tuple[list[Row], str]:
    """Split the non-test rows into training and validation, and return the column used for that.

    If only one session or site is left, it is split by recording or, if the label belongs to the
    person, by subject.
    """
    by, others = settings.by, [row for row in rows if not row.split]
    if len({unit.value for unit in group_units(others, by)}) < 2:
        by = "subject" if label.belongs_to_people(rows) else "recording"
    if by == "subject":
        splits = choose_splits(rows, settings.model_copy(update={"by": by}), label, {})
        return with_splits(rows, splits, by), by
    groups = group_units(others, by)
    if len(groups) < 2:
        raise EegloomError(
            f"beside its test, it has {len(groups)} recording, but training and validation need "
            "one each. Add recordings."
        )
    strata, units = label.stratify(groups), sorted(groups, key=_order, reverse=True)
    if by == "recording":
        units.sort(key=lambda unit: natural_order(groups[unit][0].label("subject")), reverse=True)
    by_stratum = defaultdict(list)
    for unit in units:
        by_stratum[strata[unit]].append(unit)
    fewest = 2 if label.is_identity and len(units) >= _FEWEST_OTHER_PEOPLE else 1
    chosen = []
    for members in by_stratum.values():
        if len(members) > 1:
            wanted = max(fewest, round(settings.validation * len(members)))
            chosen += _split_units(members, strata, max(2, math.ceil(len(members) / wanted)))[0]
    validated = [row for unit in chosen or units[:1] for row in groups[unit]]
    return _assign(_assign(rows, others, "train"), validated, "validation"), by


def _assign(rows: Sequence[Row], chosen: Sequence[Row], split: Split) -> list[Row]:
    paths = {row.path for row in chosen}
    return [row.model_copy(update={"split": split}) if row.path in paths else row for row in rows]


def _order(unit: SplitUnit) -> tuple[str, str, str]:
    return unit.dataset, natural_order(unit.value), unit.value
