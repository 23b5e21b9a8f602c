"""Each validation window's loss at each validation, and its means by any column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from eegloom.core.arrays import Array, open_arrays, save_arrays
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.core.provenance import Provenance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERSION = 1

_MAX_CURVES = 12
_COLUMN = "column:"


def group_means(losses: Array, groups: Array) -> dict[str, tuple[float, int]]:
    """Each group's mean and count. Sums are taken first and then divided."""
    names, numbers, counts = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(numbers, losses.astype(float)) / counts
    return {
        str(n) or "none": (float(m), int(c)) for n, m, c in zip(names, means, counts, strict=True)
    }


@dataclass(frozen=True)
class History:
    """Windows are kept and not groups, so that any grouping can be drawn later."""

    steps: Array
    losses: Array
    """(validation, window)"""
    columns: Mapping[str, Array]
    """Each is (window,). `recording` and `start_s` identify a window."""
    provenance: Provenance

    def save(self, path: Path) -> None:
        columns: dict[str, Any] = {f"{_COLUMN}{n}": v for n, v in enumerate(self.columns.values())}
        own: dict[str, Any] = {
            "steps": self.steps,
            "losses": self.losses,
            "names": list(self.columns),
        }
        save_arrays(path, VERSION, own | columns | {"simulated": self.provenance.simulated})

    @classmethod
    def load(cls, path: Path) -> Self:
        with open_arrays(path, VERSION, "the validation history of a finished stage") as saved:
            columns = {str(name): saved[f"{_COLUMN}{n}"] for n, name in enumerate(saved["names"])}
            return cls(
                saved["steps"],
                saved["losses"],
                columns,
                Provenance(simulated=bool(saved["simulated"])),
            )

    def rows(self, columns: Sequence[str]) -> list[dict[str, Any]]:
        check_columns(columns, self.columns)
        return [
            {
                "step": step,
                "column": column,
                "group": group,
                "loss": loss,
                "windows": count,
            }
            for column in columns
            for step, losses in zip(self.steps.tolist(), self.losses, strict=True)
            for group, (loss, count) in group_means(losses, self.columns[column]).items()
        ]

    def draw(self, columns: Sequence[str]) -> "Figure":
        """A panel for each column: a curve for each group, and the mean over all windows."""
        from matplotlib.figure import Figure  # Slow to import, and only process 0 draws.

        from eegloom import plots

        figure = Figure(figsize=(6 * max(1, len(columns)), 4), layout="constrained")
        for number, column in enumerate(columns or [""], 1):
            axes = figure.add_subplot(1, max(1, len(columns)), number, xlabel="Step", ylabel="Loss")
            curves: dict[str, list[float]] = {}
            for row in self.rows([column] if column else []):
                curves.setdefault(f"{row['group']} ({row['windows']})", []).append(row["loss"])
            for name, losses in curves.items():
                if len(curves) <= _MAX_CURVES:
                    axes.plot(self.steps, losses, linewidth=1, label=plots.escape_math(name))
                else:
                    axes.plot(self.steps, losses, linewidth=1, color="silver")
            means = self.losses.mean(1)
            axes.plot(self.steps, means, "k.-", label=f"all ({self.losses.shape[1]} windows)")
            axes.set_title("Validation loss" + f" by {column}" * bool(column), parse_math=False)
            axes.set_yscale("log" if means.min() > 0 else "linear")
            axes.legend(fontsize="small")
        return figure


def check_columns(
    wanted: Sequence[str], known: Mapping[str, Array], source: str = "The grouping"
) -> None:
    for column in set(wanted) - known.keys():
        raise EegloomError(
            f"{source} names '{column}', but these windows have no such column. "
            f"{suggest_spelling(column, known)}"
        )
