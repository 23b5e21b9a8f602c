"""The answers of several folds, joined so that they can be scored as one test."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from eegloom.core.arrays import Array, as_table, open_arrays
from eegloom.core.findings import ARRAYS_VERSION
from eegloom.evaluation.results import Scorecard
from eegloom.evaluation.statistics.scores import Outcomes
from eegloom.evaluation.systems.names import CONTROLS, COVARIATE_PREFIX
from eegloom.targets.commands.counts import CommandCounts
from eegloom.targets.folds import is_constant_within
from eegloom.targets.outcome import FoldAnswers, Outcome, join

ANSWERS_FILE = "answers.npz"

_COLUMNS = "subject", "recording", "start_s", "clean"


@dataclass(frozen=True)
class PooledWindows:
    """The person, recording and start of each scored window, without its signal."""

    table: Array
    held_out: str = "subject"
    columns: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    """Any other columns, each as its distinct values and each window's position among them."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def clean(self) -> Array:
        return self.table["clean"]

    def labels(self, column: str) -> Array:
        if column in self.columns:
            names, numbers = self.columns[column]
            return np.asarray(names[numbers])
        return self.table[column]

    def numbered(self, column: str) -> tuple[Array, Array]:
        return np.unique(self.labels(column), return_inverse=True)

    def subset(self, which: Array) -> Self:
        columns = {name: (known, of[which]) for name, (known, of) in self.columns.items()}
        return type(self)(self.table[which], self.held_out, columns)


def pack_answers(answers: Outcomes) -> dict[str, Any]:
    """Return the arrays of answers.npz."""
    windows = answers.model.windows
    arrays: dict[str, Any] = {
        "subject": windows.labels("subject"),
        "recording": windows.labels("recording"),
        "start_s": windows.table["start_s"],
        "clean": windows.clean,
        "held_out": windows.labels(windows.held_out),
        "true": answers.model.answers()["true"],
    }
    for column in answers.columns:
        arrays[f"column.{column}"], arrays[f"numbers.{column}"] = windows.numbered(column)
    for name, outcome in {**answers.systems, **answers.controls}.items():
        arrays |= outcome.pack(name)
    for name, tally in answers.commands.items():
        arrays |= tally.pack(name)
    return arrays


def read_answers(path: Path) -> dict[str, Array]:
    with open_arrays(path, ARRAYS_VERSION, "a fold's answers") as arrays:
        return dict(arrays)


def pool_answers(folders: Sequence[Path], card: Scorecard, held_out: str) -> Outcomes:
    """Join the answers.npz in these folders, for the systems and controls that all of them have.

    `card` is the scorecard of any one fold.
    """
    folds = [read_answers(folder / ANSWERS_FILE) for folder in folders]
    columns = {held_out: join(folds, "held_out")} | {name: join(folds, name) for name in _COLUMNS}
    names = sorted(
        {key.removeprefix("column.") for fold in folds for key in fold if key.startswith("column.")}
    )
    others = {name: _pool_column(folds, name) for name in names}
    windows = PooledWindows(as_table(columns), held_out, others)

    def pool(names: Iterable[str]) -> dict[str, Outcome]:
        in_every_fold = [name for name in names if all(name in fold for fold in folds)]
        return {name: card.kind.pool(windows, folds, name) for name in in_every_fold}

    controls = pool([*CONTROLS, *(COVARIATE_PREFIX + name for name in others)])
    numbers = np.repeat(np.arange(len(folds)), [len(fold["true"]) for fold in folds])
    return Outcomes(
        pool(card.systems),
        controls,
        card.headline,
        is_constant_within(windows.labels("subject"), join(folds, "true")),
        columns=names,
        folds=numbers,
        commands=CommandCounts.pool(windows, folds),
    )


def _pool_column(folds: FoldAnswers, name: str) -> tuple[Array, Array]:
    """A fold whose test recordings all lack the column has it empty."""
    by_fold = [
        fold[f"column.{name}"][fold[f"numbers.{name}"]]
        if f"column.{name}" in fold
        else np.full(len(fold["true"]), "")
        for fold in folds
    ]
    return np.unique(np.concatenate(by_fold), return_inverse=True)
