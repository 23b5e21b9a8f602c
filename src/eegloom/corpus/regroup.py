"""The recordings of a study's splits, in other splits. No file is written."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus, Entry
from eegloom.recordings.listing.manifest import SPLITS


class Splits(NamedTuple):
    train: Corpus
    validation: Corpus
    test: Corpus

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(*(Corpus.open(folder / name) for name in SPLITS))


def regroup(
    corpora: Sequence[Corpus], like: Corpus, paths: Collection[str] | None = None
) -> Corpus:
    """Return the recordings at `paths`, or all of them, as the split `like` of the same study."""
    entries: list[Entry] = []
    tables: dict[str, list[Array]] = {"whole_seconds": [], "windows": [], "trials": []}
    for corpus in corpora:
        numbers = np.full(len(corpus.entries), -1)
        for position, entry in enumerate(corpus.entries):
            if paths is None or entry.row.path in paths:
                numbers[position] = len(entries)
                file = f"../../{corpus.folder.name}/signals/{entry.file}"
                entries.append(entry.model_copy(update={"file": file}))
        for name, parts in tables.items():
            table = getattr(corpus.files, name)
            parts.append(table[numbers[table["entry"]] >= 0])
            parts[-1]["entry"] = numbers[parts[-1]["entry"]]
    whole_seconds, windows, trials = map(np.concatenate, tables.values())
    files = replace(like.files, whole_seconds=whole_seconds, windows=windows, trials=trials)
    return replace(like, entries=entries, table=windows, files=files)
