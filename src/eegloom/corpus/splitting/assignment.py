"""Choosing what is in train, validation and test.

The ledger, which is a study's splits.csv, records each choice permanently.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list, format_list, suggest_spelling
from eegloom.core.storage import write_csv
from eegloom.corpus.settings import SplitSettings
from eegloom.corpus.splitting.label import Label, Stratum, group_rows
from eegloom.corpus.splitting.leaks import check_people_are_whole, find_divided
from eegloom.corpus.splitting.stratified import Stratifier, allocate_splits
from eegloom.recordings.listing.manifest import SPLITS, Row, Split, column_names
from eegloom.recordings.listing.spellings import find_respelt_subjects, plain_spelling
from eegloom.recordings.table import has_any_column, read_table

SPLITS_FILE = "splits.csv"

_COLUMNS = ["by", "dataset", "value", "split"]


class SplitUnit(NamedTuple):
    """A group of recordings that stays in one split, such as those of a person or of a session."""

    by: str
    dataset: str
    value: str


def unit_of(row: Row, by: str) -> SplitUnit:
    return SplitUnit(by, row.dataset, row.subject if by == "subject" else row.label(by))


def keep_people_whole(rows: Sequence[Row], settings: SplitSettings, label: Label) -> SplitSettings:
    """Return settings that hold out people, if `split.by` would leak a label of the person."""
    rows, by = [row for row in rows if not row.exclude], settings.by
    if by == "subject" or not label.belongs_to_people(rows):
        return settings
    _check_column(rows, by)
    if by != "recording" and not find_divided(rows, lambda row: unit_of(row, by)):
        return settings
    log.warning(
        "'%s' (embedder.label) belongs to the person, so people are held out, and not each %s. "
        "Otherwise a model could score by recognising them.",
        label.column,
        by,
    )
    return settings.model_copy(update={"by": "subject"})


def assign_splits(
    rows: Sequence[Row],
    settings: SplitSettings,
    ledger: Path,
    label: Label = Label(),  # noqa: B008 (it is frozen)
    *,
    may_move: bool = True,
) -> dict[SplitUnit, Split]:
    """Give each unit the split in the manifest, else that in the ledger, else a new one.

    The ledger is updated. Unless `may_move`, a manifest that contradicts it is an error.
    """
    rows, by = [row for row in rows if not row.exclude], settings.by
    stated, recorded = _stated_splits(rows, by), read_ledger(ledger)
    _report_moves(stated, recorded, may_move)
    splits = choose_splits(rows, settings, label, recorded)
    if namesakes := check_people_are_whole(with_splits(rows, splits, by), by, label):
        log.warning(
            "recordings.csv or splits.csv puts these namesakes in different splits, so they are "
            "taken for different people: %s. If they are not, give them one split in "
            "recordings.csv.",
            format_list(namesakes, at_most=5),
        )
    _warn_of_spellings(rows)
    sizes = Counter(splits.values())
    sizes_anew = Counter(choose_splits(rows, settings, label, {}).values())
    if not stated and any(sizes_anew[split] - sizes[split] > 1 for split in SPLITS):
        log.warning(
            "The splits do not have the proportions that params.yaml asks for, since %s keeps "
            "everyone where they are. To assign them anew, delete its rows.",
            SPLITS_FILE,
        )
    if recorded | splits != recorded:
        check_sizes(rows, splits, by, label)
        _write_ledger(ledger, recorded | splits)
    return splits


def choose_splits(
    rows: Sequence[Row], settings: SplitSettings, label: Label, recorded: Mapping[SplitUnit, Split]
) -> dict[SplitUnit, Split]:
    """Keep stated and `recorded` units where they are, and assign the others, by the label.

    A namesake or another spelling of a unit goes with it, as when a spreadsheet has made 007 a 7.
    """
    by, stated = settings.by, _stated_splits(rows, settings.by)
    known = {**recorded, **stated}
    ratios: dict[Split, float] = {
        "train": 1 - settings.validation - settings.test,
        "validation": settings.validation,
        "test": settings.test,
    }
    if "test" in stated.values():
        del ratios["test"]
    by_name = {_plain_unit(unit): split for unit, split in [*recorded.items(), *stated.items()]}
    groups, pools = group_units(rows, by), pool_units(rows, by)
    kept = {unit: by_name[_plain_unit(unit)] for unit in groups if _plain_unit(unit) in by_name}
    if by == "subject":
        pools = [sorted(pool, key=_shuffle_key) for pool in pools]
    else:  # In order, so that the test comes after training.
        pools = [sorted(pool, key=lambda unit: natural_order(unit.value)) for pool in pools]

    chosen = dict(kept)
    for pool in pools:
        new = [unit for unit in pool if unit not in kept]
        sizes = Counter(kept[unit] for unit in pool if unit in kept)
        splits = allocate_splits(len(new), sizes, ratios, _fewest_units(by))
        chosen |= _give_splits(new, splits, by)

    strata = label.stratify(groups)
    if len(set(strata.values())) > 1:
        new_strata = [stratum for unit, stratum in strata.items() if unit not in kept]
        kept_strata = [(strata[unit], split) for unit, split in kept.items()]
        stratifier = Stratifier(ratios, _fewest_units(by), kept_strata, new_strata)
        needed = set() if label.is_number(rows) else stratifier.common_classes
        values = [
            label.values(row for unit in groups if chosen[unit] == split for row in groups[unit])
            for split in ratios
        ]
        if by == "subject" or any(len(found) < 2 or needed - found for found in values):
            chosen = _assign_by_strata(pools, kept, strata, stratifier, by)
    return {
        unit_of(row, by): known.get(unit_of(row, by), split)
        for unit, split in chosen.items()
        for row in groups[unit]
    }


def with_splits(rows: Sequence[Row], splits: Mapping[SplitUnit, Split], by: str) -> list[Row]:
    """Return copies of the rows that each state their unit's split."""
    return [row.model_copy(update={"split": splits[unit_of(row, by)]}) for row in rows]


def check_sizes(
    rows: Sequence[Row], splits: Mapping[SplitUnit, Split], by: str, label: Label
) -> None:
    """Refuse splits of which one has too few units. The manifest may choose a test of one."""
    sizes = Counter(splits[unit] for unit in {unit_of(row, by) for row in rows})
    fewest = dict.fromkeys(SPLITS, _fewest_units(by))
    if any(row.split == "test" for row in rows):
        fewest["test"] = 1
    if all(sizes[split] >= fewest[split] for split in SPLITS):
        return
    remedy = "Add recordings, or change the split column of recordings.csv."
    if by != "subject":
        remedy += " Or set split.by to another column."
    elif not label.belongs_to_people(rows):
        remedy += " To test on other recordings of the same people, set split.by to session or "
        remedy += "recording."
    what = "people" if by == "subject" else f"values of {by}"
    counts = ", ".join(f"{sizes[split]} in {split}" for split in SPLITS)
    raise EegloomError(
        f"Too few {what} to split: {counts}, but each needs {_fewest_units(by)}. {remedy}"
    )


def merge_splits(ledger: Path, other: Path) -> None:
    """Add to `ledger` the units that only the `other` ledger has."""
    recorded = read_ledger(ledger)
    added = {unit: split for unit, split in read_ledger(other).items() if unit not in recorded}
    if added:
        _write_ledger(ledger, recorded | added)


def natural_order(value: str) -> str:
    """Return a key that sorts numbers within text by size, so that day 10 comes after day 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), value)


def group_units(rows: Sequence[Row], by: str) -> dict[SplitUnit, list[Row]]:
    """Return the rows of each unit, in which its namesakes and other spellings are included."""
    _check_column(rows, by)
    groups = group_rows(rows, lambda row: _plain_unit(unit_of(row, by))).values()
    return {unit_of(group[0], by): group for group in groups}


def pool_units(rows: Sequence[Row], by: str) -> list[list[SplitUnit]]:
    """Sort the units of `group_units` into pools, each of which is spread over all splits."""
    pools: dict[tuple[str, ...], list[SplitUnit]] = defaultdict(list)
    for unit, (row, *_) in group_units(rows, by).items():
        if by == "subject":
            pools[()].append(unit)
        elif by == "recording":  # Everyone then has recordings in every split.
            pools[row.person].append(unit)
        else:
            pools[(row.dataset,)].append(unit)
    if by != "recording" and all(len(pool) == 1 for pool in pools.values()):  # Each is one site.
        return [[unit for (unit,) in pools.values()]]
    return list(pools.values())


def _check_column(rows: Sequence[Row], by: str) -> None:
    for row in rows:
        if not unit_of(row, by).value:
            columns = column_names(rows)
            advice = "Fill it in." if by in columns else suggest_spelling(by, columns)
            raise EegloomError(f"split.by is '{by}', but {row.path} has no such value. {advice}")


def _stated_splits(rows: Sequence[Row], by: str) -> dict[SplitUnit, Split]:
    """Return the splits that the manifest's `split` column states."""
    _check_column(rows, by)
    stated: dict[SplitUnit, Split] = {}
    for row in rows:
        unit = unit_of(row, by)
        if row.split and stated.setdefault(unit, row.split) != row.split:
            raise EegloomError(
                f"recordings.csv puts {by} {row.label(by)} in both {stated[unit]} and {row.split}, "
                f"but each {by} is held out whole. Give all its rows one split."
            )
    return stated


def _report_moves(
    stated: dict[SplitUnit, Split], recorded: dict[SplitUnit, Split], may_move: bool
) -> None:
    moves = [
        f"{unit.by} {unit.value}, from {recorded[unit]} to {split}"
        for unit, split in stated.items()
        if recorded.get(unit, split) != split
    ]
    if not moves:
        return
    if not may_move:
        heading = "The split column of the new rows would move these. Empty or correct it:"
        raise EegloomError(bullet_list(heading, moves))
    log.warning(bullet_list("recordings.csv moves these, so earlier scores do not compare:", moves))


def _plain_unit(unit: SplitUnit) -> SplitUnit:
    """Return the key that namesakes share, since they may be one person in two datasets."""
    value = unit.value if unit.by == "recording" else plain_spelling(unit.value)
    return SplitUnit(unit.by, "" if unit.by == "subject" else plain_spelling(unit.dataset), value)


def _warn_of_spellings(rows: Sequence[Row]) -> None:
    # Two Unicode forms of a name look the same.
    lines = [" and ".join(map(ascii, names)) for names in find_respelt_subjects(rows)]
    if lines:
        heading = "These count as different people. If they are one, spell them alike in "
        log.warning(bullet_list(heading + "recordings.csv:", lines))


def _assign_by_strata(
    pools: list[list[SplitUnit]],
    kept: dict[SplitUnit, Split],
    strata: dict[SplitUnit, Stratum],
    stratifier: Stratifier,
    by: str,
) -> dict[SplitUnit, Split]:
    chosen = dict(kept)
    for pool in pools:
        new = [unit for unit in pool if unit not in kept]
        kept_in_pool = [(strata[unit], kept[unit]) for unit in pool if unit in kept]
        assigned = stratifier.assign([strata[unit] for unit in new], kept_in_pool)
        splits = dict(zip(new, assigned, strict=True))
        for stratum in dict.fromkeys(strata[unit] for unit in new):
            units = [unit for unit in new if strata[unit] == stratum]
            chosen |= _give_splits(units, [splits[unit] for unit in units], by)
    return chosen


def _give_splits(units: list[SplitUnit], splits: list[Split], by: str) -> dict[SplitUnit, Split]:
    """Give each unit one of the splits. Unless units are people, the last ones are the test."""
    in_order = splits if by == "subject" else sorted(splits, key=SPLITS.index)
    return dict(zip(units, in_order, strict=True))


def _fewest_units(by: str) -> int:
    """Return how many units a split needs. Telling people apart takes two."""
    return 2 if by == "subject" else 1


def _shuffle_key(unit: SplitUnit) -> tuple[str, bytes]:
    """Shuffle within each dataset only, so that each dataset gets its share of every split."""
    return unit.dataset, hashlib.sha256(f"{unit.dataset}/{unit.value}".encode()).digest()


def _write_ledger(ledger: Path, splits: dict[SplitUnit, Split]) -> None:
    write_csv(ledger, [unit._asdict() | {"split": s} for unit, s in splits.items()], _COLUMNS)


def read_ledger(ledger: Path) -> dict[SplitUnit, Split]:
    if not ledger.exists():
        return {}
    splits: dict[str, Split] = {split: split for split in SPLITS}
    try:
        lines = read_table(ledger, has_any_column("split"), "split").rows()
        return {SplitUnit(by, dataset, value): splits[s] for _, (by, dataset, value, s) in lines}
    except (EegloomError, ValueError, KeyError) as error:
        raise EegloomError(
            f"{ledger} must have the columns by, dataset, value and split (train, validation or "
            f"test). Restore it with `git checkout {SPLITS_FILE}`."
        ) from error
