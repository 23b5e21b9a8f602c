"""Dealing a study's recordings into the folds of a cross-validation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.corpus.splits import (
    SplitUnit,
    group_spellings,
    natural_order,
    pool_units,
    stated_splits,
    unit_of,
)
from eegloom.corpus.store import EVENT
from eegloom.recordings.manifest import Row
from eegloom.study.settings import Settings

_FEWEST_OTHER_PEOPLE = 4


@dataclass(frozen=True)
class FoldPlan:
    name: str
    rows: list[Row]
    """Each states its split, or leaves it to be dealt into training and validation."""
    by: str
    """The fold's own `split.by`."""

    @property
    def tests_several_people(self) -> bool:
        """Whether it holds out people, and enough of them to be a study by itself."""
        tested = {row.person for row in self.rows if row.split == "test"}
        return self.by == "subject" and len(tested) > 1


def plan_folds(
    rows: Sequence[Row], settings: Settings, count: int | None, *, per_person: bool = False
) -> list[FoldPlan]:
    """Deal the values of `split.by` into `count` folds, or each into its own if that is None.

    With `per_person`, each person gets folds that hold only their own recordings.
    """
    rows = [row.model_copy(update={"split": ""}) for row in rows]
    stated_splits(rows, settings.split.by)  # It refuses a column that a row lacks.
    if not per_person:
        return _deal(rows, settings, count, "")
    if settings.split.by == "subject" or "identity" in settings.embedder.possible_kinds:
        raise EegloomError(
            "--per-person holds out each person's own sessions or recordings, for classes or a "
            "value. Set split.by to session or recording, and embedder.label to such a column."
        )
    plans = []
    people = sorted({row.label("subject") for row in rows}, key=natural_order)
    for number, person in enumerate(people):
        theirs = [row for row in rows if row.label("subject") == person]
        units = len({unit_of(row, settings.split.by) for row in theirs})
        with prefix_errors(f"Subject {person}"):
            plans += _deal(theirs, settings, count and min(count, units), f"person-{number}-")
    return plans


def _deal(rows: list[Row], settings: Settings, count: int | None, prefix: str) -> list[FoldPlan]:
    by = settings.split.by
    pools = [group_spellings(sorted(units, key=_order)) for units in pool_units(rows, by)]
    most = max(map(len, pools))
    count = count or most
    _check_count(count, most, settings)
    plans = []
    for fold in range(count):
        tested = {unit for groups in pools for group in groups[fold::count] for unit in group}
        own = [_assign(row, by, tested, "test") for row in rows]
        plan = FoldPlan(f"{prefix}fold-{fold}-of-{count}", own, by)
        if by != "subject" or most < 2 * count:
            plan = _choose_validation(plan, settings)
        plans.append(plan)
    return plans


def _check_count(count: int, units: int, settings: Settings) -> None:
    by = settings.split.by
    if by != "subject":
        if not 1 < count <= units:
            what = "recordings of a person" if by == "recording" else f"values of {by} (split.by)"
            raise EegloomError(f"{max(count, 2)} folds need as many {what}, but there are {units}.")
        return
    fewest = 2 if "identity" in settings.embedder.possible_kinds else 1
    if units < fewest * count or units - len(range(0, units, count)) < _FEWEST_OTHER_PEOPLE:
        raise EegloomError(
            f"{count} folds need more people than {units}. Each fold needs {fewest}, and "
            f"{_FEWEST_OTHER_PEOPLE} others. To hold out sessions or recordings, set split.by."
        )


def _choose_validation(plan: FoldPlan, settings: Settings) -> FoldPlan:
    """State the other splits too, with validation spread over the labels.

    Left to chance, one of many folds would get validation recordings of only one label. If just
    one session is left, its recordings are parted.
    """
    label, others = settings.embedder.label, [row for row in plan.rows if not row.split]
    by = plan.by if len({unit_of(row, plan.by) for row in others}) > 1 else "recording"
    labels = {unit_of(row, by): natural_order(row.label(label)) for row in others}
    units = sorted(labels, key=lambda unit: (labels[unit], _order(unit)))
    if len(units) < 2:
        raise EegloomError(
            f"Beside its test, {plan.name} has {len(units)} recording, but training and validation "
            "need one each. Add recordings."
        )
    needs_two = by == "subject" or (label != EVENT and len(units) >= _FEWEST_OTHER_PEOPLE)
    count = max(2 if needs_two else 1, round(settings.split.validation * len(units)))
    chosen = {units[n] for n in np.linspace(len(units) - 1, 0, count).round().astype(int)}
    rows = [
        _assign(_assign(row, by, chosen, "validation"), by, labels, "train") for row in plan.rows
    ]
    return FoldPlan(plan.name, rows, by)


def _assign(row: Row, by: str, units: Collection[SplitUnit], split: str) -> Row:
    """Put a row of one of `units` in `split`, unless it has a split already."""
    if row.split or unit_of(row, by) not in units:
        return row
    return row.model_copy(update={"split": split})


def _order(unit: SplitUnit) -> tuple[str, str, str]:
    return unit.dataset, natural_order(unit.value), unit.value
