"""Choosing what is in train, validation and test.

The ledger, which is a study's splits.csv, records each choice for good.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list, suggest_spelling
from eegloom.core.storage import write_csv
from eegloom.corpus.settings import SplitSettings
from eegloom.recordings.manifest import SPLITS, Row, Split, column_names
from eegloom.recordings.spellings import find_respelt_subjects, plain_spelling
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


def assign_splits(
    rows: Sequence[Row], settings: SplitSettings, ledger: Path, *, may_move: bool = True
) -> dict[SplitUnit, Split]:
    """Give each unit the split in the manifest, else that in the ledger, else a new one.

    The ledger is updated. Unless `may_move`, a manifest that contradicts it is an error.
    """
    rows, by = [row for row in rows if not row.exclude], settings.by
    stated, recorded = stated_splits(rows, by), _read_ledger(ledger)
    _report_moves(stated, recorded, may_move)
    shares: dict[Split, float] = {
        "train": 1 - settings.validation - settings.test,
        "validation": settings.validation,
        "test": settings.test,
    }
    if "test" in stated.values():
        del shares["test"]

    pools = pool_units(rows, by)
    splits = _deal_pools(pools, recorded | stated, shares, by)
    _warn_of_spellings(rows, splits, by)
    sizes = Counter(splits.values())
    check_sizes(sizes, by, test_is_stated="test" not in shares)
    sizes_if_dealt_anew = Counter(_deal_pools(pools, {}, shares, by).values())
    if not stated and any(sizes_if_dealt_anew[split] - sizes[split] > 1 for split in SPLITS):
        log.warning(
            "The splits do not have the shares that params.yaml asks for, since %s keeps everyone "
            "where they are. To deal anew, delete its rows.",
            SPLITS_FILE,
        )
    if recorded | splits != recorded:
        _write_ledger(ledger, recorded | splits)
    return splits


def check_sizes(units: Counter[Split], by: str, *, test_is_stated: bool = False) -> None:
    """Refuse splits of which one has too few units. The manifest may choose a test of one."""
    fewest = dict.fromkeys(SPLITS, _fewest_units(by)) | ({"test": 1} if test_is_stated else {})
    if all(units[split] >= fewest[split] for split in SPLITS):
        return
    sizes = ", ".join(f"{units[split]} in {split}" for split in SPLITS)
    if by == "subject":
        what, alternative = "people", "session or recording"
    else:
        what, alternative = f"values of {by}", "another column"
    raise EegloomError(
        f"Too few {what} to split: {sizes}, but each needs {_fewest_units(by)}. Add recordings, "
        f"change the split column of recordings.csv, or set split.by to {alternative}."
    )


def merge_splits(ledger: Path, other: Path) -> None:
    """Add to `ledger` the units that only the `other` ledger has."""
    recorded = _read_ledger(ledger)
    added = {unit: split for unit, split in _read_ledger(other).items() if unit not in recorded}
    if added:
        _write_ledger(ledger, recorded | added)


def natural_order(value: str) -> str:
    """Return a key that sorts numbers within text by size, so that day 10 comes after day 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), value)


def stated_splits(rows: Sequence[Row], by: str) -> dict[SplitUnit, Split]:
    """Return the splits that the manifest's `split` column states."""
    stated: dict[SplitUnit, Split] = {}
    for row in rows:
        unit = unit_of(row, by)
        if not unit.value:
            columns = column_names(rows)
            advice = "Fill it in." if by in columns else suggest_spelling(by, columns)
            raise EegloomError(f"split.by is '{by}', but {row.path} has no such value. {advice}")
        if row.split and stated.setdefault(unit, row.split) != row.split:
            raise EegloomError(
                f"recordings.csv puts {by} {row.label(by)} in both {stated[unit]} and {row.split}. "
                "Give all its rows one split, or change split.by."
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


def pool_units(rows: Sequence[Row], by: str) -> list[list[SplitUnit]]:
    """Group the units into pools, each of which is dealt out to all three splits."""
    pools: dict[tuple[str, ...], list[SplitUnit]] = defaultdict(list)
    for row in rows:
        if by == "subject":
            pool = pools[()]
        elif by == "recording":  # Everyone then has recordings in every split.
            pool = pools[row.person]
        else:
            pool = pools[(row.dataset,)]
        pool.append(unit_of(row, by))
    return [list(dict.fromkeys(units)) for units in pools.values()]


def group_spellings(units: Sequence[SplitUnit]) -> list[list[SplitUnit]]:
    """Group the units that may be one in several spellings, such as S01 and s1."""
    groups: dict[SplitUnit, list[SplitUnit]] = defaultdict(list)
    for unit in units:
        groups[_plain_unit(unit)].append(unit)
    return list(groups.values())


def _plain_unit(unit: SplitUnit) -> SplitUnit:
    value = unit.value if unit.by == "recording" else plain_spelling(unit.value)
    return SplitUnit(unit.by, plain_spelling(unit.dataset), value)


def _warn_of_spellings(rows: Sequence[Row], splits: dict[SplitUnit, Split], by: str) -> None:
    lines = []
    for names in find_respelt_subjects(rows):
        spelt = " and ".join(map(ascii, names))  # Two Unicode forms of a name look the same.
        own = {splits[unit_of(row, by)] for row in rows if row.label("subject") in names}
        leaks = by == "subject" and len(own) > 1
        lines.append(f"{spelt}, who leak across {' and '.join(sorted(own))}" if leaks else spelt)
    if lines:
        heading = "These count as different people. If they are one, spell them alike in "
        log.warning(bullet_list(heading + "recordings.csv:", lines))


def _deal_pools(
    pools: list[list[SplitUnit]], known: dict[SplitUnit, Split], shares: dict[Split, float], by: str
) -> dict[SplitUnit, Split]:
    """Keep the `known` units where they are, and deal out the others.

    Another spelling of a unit goes with it, as when a spreadsheet has turned 007 into 7.
    """
    splits: dict[SplitUnit, Split] = {}
    by_spelling = {_plain_unit(unit): split for unit, split in known.items()}
    for units in pools:
        groups = group_spellings(units)
        plain = {group[0]: _plain_unit(group[0]) for group in groups}
        kept = {unit: by_spelling[key] for unit, key in plain.items() if key in by_spelling}
        new = [group[0] for group in groups if group[0] not in kept]
        dealt = kept | _deal(new, Counter(kept.values()), shares, by)
        leaders = {group[0]: group for group in groups}
        for leader, split in dealt.items():
            splits |= {unit: known.get(unit, split) for unit in leaders[leader]}
    return splits


def _deal(
    units: Collection[SplitUnit], sizes: Counter[Split], shares: dict[Split, float], by: str
) -> dict[SplitUnit, Split]:
    """Deal new units to splits of these `sizes`, always to the one furthest below its share.

    People are shuffled. Anything else goes in order, so that the test comes after training.
    """

    def fullness(split: Split) -> tuple[bool, float]:
        return sizes[split] >= _fewest_units(by), (sizes[split] + 0.5) / shares[split]

    dealt = []
    for _ in units:
        emptiest = min(shares, key=fullness)
        dealt.append(emptiest)
        sizes[emptiest] += 1
    if by == "subject":
        return dict(zip(sorted(units, key=_shuffle_key), dealt, strict=True))
    in_order = sorted(units, key=lambda unit: natural_order(unit.value))
    return dict(zip(in_order, sorted(dealt, key=SPLITS.index), strict=True))


def _fewest_units(by: str) -> int:
    """Return how many units a split needs. Telling people apart takes two."""
    return 2 if by == "subject" else 1


def _shuffle_key(unit: SplitUnit) -> tuple[str, bytes]:
    """Shuffle within each dataset only, so that each dataset gets its share of every split."""
    return unit.dataset, hashlib.sha256(f"{unit.dataset}/{unit.value}".encode()).digest()


def _write_ledger(ledger: Path, splits: dict[SplitUnit, Split]) -> None:
    write_csv(ledger, [unit._asdict() | {"split": s} for unit, s in splits.items()], _COLUMNS)


def _read_ledger(ledger: Path) -> dict[SplitUnit, Split]:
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
