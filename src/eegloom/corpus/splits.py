"""Who is in train, validation and test. `splits.csv` records each automatic choice for good."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from eegloom.core.errors import EegloomError
from eegloom.core.storage import write_csv
from eegloom.corpus.settings import SplitSettings
from eegloom.recordings.manifest import SPLITS, Row, Split
from eegloom.recordings.table import read_table

LEDGER = "splits.csv"
MIN_PEOPLE = 2
"""In each split: telling people apart takes two."""

Person = tuple[str, str]
_COLUMNS = ["dataset", "subject", "split"]


def assign_splits(
    rows: Sequence[Row], settings: SplitSettings, ledger: Path
) -> dict[Person, Split]:
    """Give each person a split: the manifest's, else the ledger's, else a new one in the ledger."""
    rows = [row for row in rows if not row.exclude]
    stated = _stated(rows)
    recorded = _read_ledger(ledger)
    people = {row.person for row in rows}
    splits = {person: split for person, split in (recorded | stated).items() if person in people}

    shares: dict[Split, float] = {
        "train": 1 - settings.validation - settings.test,
        "validation": settings.validation,
        "test": settings.test,
    }
    if "test" in stated.values():
        del shares["test"]
    counts = Counter(splits.values())
    newcomers = sorted(people - splits.keys(), key=_shuffled_within_dataset)
    for person in newcomers:
        split = min(shares, key=lambda s: (counts[s] >= MIN_PEOPLE, (counts[s] + 0.5) / shares[s]))
        splits[person] = recorded[person] = split
        counts[split] += 1

    check_sizes(counts)
    if newcomers or not ledger.exists():
        _write_ledger(ledger, recorded)
    return splits


def extend_ledger(ledger: Path, other: Path) -> None:
    """Add the people that only `other` has placed."""
    own, others = _read_ledger(ledger), _read_ledger(other)
    if others.keys() - own.keys():
        _write_ledger(ledger, own | {who: s for who, s in others.items() if who not in own})


def _write_ledger(ledger: Path, splits: dict[Person, Split]) -> None:
    lines = [dict(zip(_COLUMNS, (*who, split), strict=True)) for who, split in splits.items()]
    write_csv(ledger, lines, _COLUMNS)


def check_sizes(people: Counter[Split]) -> None:
    if min(people[split] for split in SPLITS) < MIN_PEOPLE:
        sizes = ", ".join(f"{people[split]} in {split}" for split in SPLITS)
        raise EegloomError(
            f"Too few people to split: {sizes}, but each needs {MIN_PEOPLE}. "
            "Add people, or change the split column of recordings.csv."
        )


def _stated(rows: Sequence[Row]) -> dict[Person, Split]:
    stated: dict[Person, Split] = {}
    for row in rows:
        if row.split and stated.setdefault(row.person, row.split) != row.split:
            raise EegloomError(
                f"recordings.csv puts subject {row.label('subject')} in both "
                f"{stated[row.person]} and {row.split}. Give all of a person's rows one split."
            )
    return stated


def _read_ledger(ledger: Path) -> dict[Person, Split]:
    if not ledger.exists():
        return {}
    splits: dict[str, Split] = {split: split for split in SPLITS}
    try:
        lines = read_table(ledger, marked_by=_COLUMNS).rows()
        return {(dataset, subject): splits[split] for _, (dataset, subject, split) in lines}
    except (EegloomError, ValueError, KeyError) as error:
        raise EegloomError(
            f"{ledger} must have the columns dataset, subject and split (train, validation or "
            f"test). Restore it with `git checkout {LEDGER}`."
        ) from error


def _shuffled_within_dataset(person: Person) -> tuple[str, bytes]:
    """Dealing one dataset after another gives each its share of every split."""
    return person[0], hashlib.sha256("/".join(person).encode()).digest()
