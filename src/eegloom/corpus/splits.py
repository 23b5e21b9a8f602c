"""What is in train, validation and test. `splits.csv` records each choice for good."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list, suggest_spelling
from eegloom.core.storage import write_csv
from eegloom.corpus.settings import SplitSettings
from eegloom.recordings.manifest import SPLITS, Row, Split, column_names
from eegloom.recordings.table import read_table, with_any_of

SPLITS_FILE = "splits.csv"

_COLUMNS = ["by", "dataset", "value", "split"]


class Unit(NamedTuple):
    """What stays together in one split: a person, a session, a recording..."""

    by: str
    dataset: str
    value: str


def unit_of(row: Row, by: str) -> Unit:
    return Unit(by, row.dataset, row.subject if by == "subject" else row.label(by))


def assign_splits(
    rows: Sequence[Row], settings: SplitSettings, ledger: Path, *, may_move: bool = True
) -> dict[Unit, Split]:
    """Give each unit a split: the manifest's, else the ledger's, else a new one in the ledger."""
    rows, by = [row for row in rows if not row.exclude], settings.by
    stated, recorded = _stated(rows, by), _read_ledger(ledger)
    if moved := [
        f"{by} {unit.value}, from {recorded[unit]} to {split}"
        for unit, split in stated.items()
        if recorded.get(unit, split) != split
    ]:
        if not may_move:
            heading = "The split column of the new rows would move these. Empty or correct it:"
            raise EegloomError(bullet_list(heading, moved))
        log.warning(
            bullet_list("recordings.csv moves these, so earlier scores do not compare:", moved)
        )
    # Recordings are dealt out for each person, so that everyone is in every split.
    pools: dict[object, dict[Unit, None]] = defaultdict(dict)
    for row in rows:
        pool = {"subject": None, "recording": row.person}.get(by, row.dataset)
        pools[pool][unit_of(row, by)] = None

    shares: dict[Split, float] = {
        "train": 1 - settings.validation - settings.test,
        "validation": settings.validation,
        "test": settings.test,
    }
    if "test" in stated.values():
        del shares["test"]
    known, splits = recorded | stated, dict[Unit, Split]()
    for units in pools.values():
        splits |= {unit: known[unit] for unit in units if unit in known}
        counts = Counter(known[unit] for unit in units if unit in known)
        splits |= _deal([unit for unit in units if unit not in known], counts, shares, by)

    check_sizes(sizes := Counter(splits.values()), by)
    afresh = Counter(
        s for own in pools.values() for s in _deal(list(own), Counter(), shares, by).values()
    )
    if not stated and max((afresh - sizes).values(), default=0) > 1:
        log.warning(
            "The splits do not have the shares that params.yaml asks for, since %s keeps everyone "
            "where they are. To deal anew, delete its rows.",
            SPLITS_FILE,
        )
    if recorded | splits != recorded:
        _write_ledger(ledger, recorded | splits)
    return splits


def check_sizes(units: Counter[Split], by: str) -> None:
    if min(units[split] for split in SPLITS) < _fewest(by):
        sizes = ", ".join(f"{units[split]} in {split}" for split in SPLITS)
        what, other = (
            ("people", "session or recording")
            if by == "subject"
            else (f"values of {by}", "another column")
        )
        raise EegloomError(
            f"Too few {what} to split: {sizes}, but each needs {_fewest(by)}. Add recordings, "
            f"change the split column of recordings.csv, or set split.by to {other}."
        )


def merge_splits(ledger: Path, other: Path) -> None:
    """Add the choices that only `other` has made."""
    own, others = _read_ledger(ledger), _read_ledger(other)
    if others.keys() - own.keys():
        _write_ledger(ledger, own | {unit: s for unit, s in others.items() if unit not in own})


def _deal(
    units: list[Unit], counts: Counter[Split], shares: dict[Split, float], by: str
) -> dict[Unit, Split]:
    """People are shuffled. Anything else goes in order, so that the test comes after training."""
    dealt = []
    for _ in units:
        dealt.append(
            min(shares, key=lambda s: (counts[s] >= _fewest(by), (counts[s] + 0.5) / shares[s]))
        )
        counts[dealt[-1]] += 1
    if by == "subject":
        return dict(zip(sorted(units, key=_shuffled_within_dataset), dealt, strict=True))
    return dict(
        zip(
            sorted(units, key=lambda unit: natural_order(unit.value)),
            sorted(dealt, key=SPLITS.index),
            strict=True,
        )
    )


def _fewest(by: str) -> int:
    """Telling people apart takes two."""
    return 2 if by == "subject" else 1


def _stated(rows: Sequence[Row], by: str) -> dict[Unit, Split]:
    stated: dict[Unit, Split] = {}
    for row in rows:
        if not (unit := unit_of(row, by)).value:
            columns = column_names(rows)
            advice = "Fill it in." if by in columns else suggest_spelling(by, columns)
            raise EegloomError(f"split.by is '{by}', but {row.path} has no such value. {advice}")
        if row.split and stated.setdefault(unit, row.split) != row.split:
            raise EegloomError(
                f"recordings.csv puts {by} {row.label(by)} in both {stated[unit]} and {row.split}. "
                "Give all its rows one split, or change split.by."
            )
    return stated


def _write_ledger(ledger: Path, splits: dict[Unit, Split]) -> None:
    write_csv(ledger, [unit._asdict() | {"split": s} for unit, s in splits.items()], _COLUMNS)


def _read_ledger(ledger: Path) -> dict[Unit, Split]:
    if not ledger.exists():
        return {}
    splits: dict[str, Split] = {split: split for split in SPLITS}
    try:
        lines = read_table(ledger, with_any_of("split"), "split").rows()
        return {Unit(by, dataset, value): splits[s] for _, (by, dataset, value, s) in lines}
    except (EegloomError, ValueError, KeyError) as error:
        raise EegloomError(
            f"{ledger} must have the columns by, dataset, value and split (train, validation or "
            f"test). Restore it with `git checkout {SPLITS_FILE}`."
        ) from error


def _shuffled_within_dataset(unit: Unit) -> tuple[str, bytes]:
    """Dealing one dataset after another gives each its share of every split."""
    return unit.dataset, hashlib.sha256(f"{unit.dataset}/{unit.value}".encode()).digest()


def natural_order(value: str) -> str:
    """So that day 10 comes after day 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), value)
