"""Writing results as tables, and telling which kind of result a file holds."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal
from zipfile import ZipFile, is_zipfile

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.storage import atomic_write, escape_formula

ResultKind = Literal["vectors", "predictions", "tokens"]

TABLE_ENDINGS = (".parquet", ".csv")

_CSV_START = b'"start_s","clean","label","simulated"'


def save_table(path: Path, version: int, columns: Mapping[str, Array], origin: str) -> None:
    """Write columns of equal length as CSV if `path` ends in .csv, and otherwise as Parquet."""
    import pyarrow as pa  # Slow to import.
    from pyarrow import csv, parquet

    is_csv = path.suffix.lower() == ".csv"
    if is_csv:
        columns = {name: _escape_formulas(values) for name, values in columns.items()}
    table = pa.table(columns, metadata={"eegloom.version": str(version), "eegloom.origin": origin})
    write_table = csv.write_csv if is_csv else parquet.write_table
    with atomic_write(path) as draft:
        write_table(table, str(draft))
    if is_csv:
        _origin_file(path).unlink(missing_ok=True)
        if origin:
            _origin_file(path).write_text(origin, encoding="utf-8")


def read_origin(path: Path) -> str:
    """Return the mark of the recording that a result is of, or "" if it has none."""
    if path.suffix == ".npz":
        with ZipFile(path) as archive:
            return archive.comment.decode()
    if path.suffix == ".parquet":
        from pyarrow import parquet  # Slow to import.

        return str(parquet.read_schema(path).metadata.get(b"eegloom.origin", b""), "utf-8")
    return _origin_file(path).read_text(encoding="utf-8") if _origin_file(path).exists() else ""


def find_result_kind(path: Path) -> ResultKind | None:
    """Return what a file holds, or None if it is no result of eegloom's."""
    names = _list_stored_names(path)
    if "tokens" in names:
        return "tokens"
    if "clean" not in names:
        return None
    return "vectors" if names & {"embeddings", "e0"} else "predictions"


def _origin_file(table: Path) -> Path:
    """Return the hidden file with the origin of a CSV file, which has no place for it."""
    return table.with_name(f".{table.name}.origin")


def _escape_formulas(values: Array) -> Array:
    if values.dtype.kind != "U":
        return values
    return np.array([escape_formula(text) for text in values.tolist()], str)


def _list_stored_names(path: Path) -> set[str]:
    """Return the names of a file's arrays or columns, or none unless eegloom wrote it."""
    if is_zipfile(path):
        with ZipFile(path) as arrays:
            names = {name.removesuffix(".npy") for name in arrays.namelist()}
        return names if "version" in names else set()
    from pyarrow import ArrowException, csv, parquet

    with suppress(ArrowException):
        if path.suffix == ".parquet":
            schema = parquet.read_schema(path)
            return set(schema.names) if b"eegloom.version" in (schema.metadata or {}) else set()
        with path.open("rb") as file:
            if file.read(len(_CSV_START)) == _CSV_START:
                return set(csv.open_csv(path).schema.names)
    return set()
