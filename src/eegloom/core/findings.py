"""What a stage reports beside its main output. Each file says whether it is simulated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eegloom.core.arrays import Array, save_arrays
from eegloom.core.provenance import Provenance
from eegloom.core.storage import atomic_write, write_csv, write_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure  # Slow to import, and only process 0 draws.

ARRAYS_VERSION = 1

Table = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Rows(Sequence[Mapping[str, Any]]):
    """A long table that is held as columns, which take far less memory than rows."""

    columns: Mapping[str, Array]

    def __len__(self) -> int:
        return min(map(len, self.columns.values()))

    def __getitem__(self, row: Any) -> Any:
        return {name: values[row] for name, values in self.columns.items()}


@dataclass(frozen=True)
class Findings:
    """The tables and figures of one stage. Each dictionary but `metrics` is keyed by file name."""

    provenance: Provenance
    metrics: Mapping[str, Any] = field(default_factory=dict)
    """The numbers that DVC and MLflow show."""
    documents: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Nested details, which are written as JSON."""
    tables: Mapping[str, Table] = field(default_factory=dict)
    """Rows, which are written as CSV."""
    figures: Mapping[str, "Figure"] = field(default_factory=dict)
    arrays: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Named arrays, which are written as .npz."""

    def save(self, folder: Path) -> None:
        """Write the documents, tables, arrays and figures into `folder`."""
        for name, document in self.documents.items():
            write_json(folder / name, self._simulated_field | dict(document))
        for name, rows in self.tables.items():
            write_csv(folder / name, rows, in_each_row=self._simulated_field)
        for name, arrays in self.arrays.items():
            save_arrays(folder / name, ARRAYS_VERSION, self._simulated_field | dict(arrays))
        for name, figure in self.figures.items():
            if self.provenance.simulated:
                mark_as_simulated(figure)
            with atomic_write(folder / name) as draft:
                figure.savefig(draft, dpi=110)

    def save_metrics(self, path: Path) -> None:
        write_json(path, self._simulated_field | dict(self.metrics))

    @property
    def _simulated_field(self) -> dict[str, Any]:
        return {"simulated": self.provenance.simulated}


def mark_as_simulated(figure: "Figure") -> None:
    figure.suptitle("Simulated data", color="firebrick", fontsize="medium")
