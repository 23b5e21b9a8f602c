"""NumPy arrays: their type, .npz files with a format version, and results gathered by batch."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from eegloom.core.errors import EegloomError
from eegloom.core.storage import atomic_write, check_version
from eegloom.core.temporary import temporary_array

Array = NDArray[Any]
Network = Callable[[Array], Array]
"""A function from a batch of (window, channel, sample) to one result for each window."""

_MAX_BYTES_IN_MEMORY = 2**26


def save_arrays(
    path: str | PathLike[str],
    version: int,
    arrays: Mapping[str, Any],
    write_more: Callable[[ZipFile], None] | None = None,
) -> None:
    """Write an .npz file with a format version. Arrays that are None are left out.

    `write_more` may add an array that is too large to be held at once.
    """
    present = {name: value for name, value in arrays.items() if value is not None}
    with atomic_write(Path(path)) as draft:
        with draft.open("wb") as file:
            np.savez(file, version=version, **present)
        if write_more:
            with ZipFile(draft, "a") as archive:
                write_more(archive)


@contextmanager
def open_arrays(path: str | PathLike[str], version: int, expected: str) -> Iterator[NpzFile]:
    """Open an .npz file of at most `version`, for use in a `with` block.

    `expected` describes the file, as in "a gallery". The error quotes it if the file is missing
    or damaged, or if the block asks for an array that the file lacks.
    """
    if not Path(path).is_file():
        problem = "is a folder" if Path(path).is_dir() else "does not exist"
        raise EegloomError(f"{path} {problem}. It should be {expected}.")
    try:
        with Path(path).open("rb") as file, np.load(file) as saved:
            check_version(path, int(saved.get("version", 1)), version)
            yield saved
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile, ZlibError) as error:
        raise EegloomError(f"{path} is damaged, or is not {expected}.") from error


def positions_by_number(numbers: Array) -> list[Array]:
    """Return the sorted indices at which each number from 0 to the largest occurs."""
    return np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum())[:-1]


def as_table(columns: Mapping[str, Array]) -> Array:
    """Return one structured array with these columns as its fields."""
    row_type = [(name, values.dtype) for name, values in columns.items()]
    return np.rec.fromarrays(list(columns.values()), row_type)


def bin_by_quantile(values: Array, count: int) -> Array:
    """Return each value's bin, of `count` that are about equally full. Equal values share one."""
    edges = np.quantile(values, np.arange(1, count) / count)
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")


def spread_evenly(total: int, count: int) -> Array:
    """Return at most `count` evenly spaced indices from 0 to `total` - 1."""
    return np.linspace(0, total - 1, min(count, total)).round().astype(int)


def apply_to_batches(network: Network, batches: Iterable[Array], count: int) -> Array:
    """Run `network` on batches of `count` windows in all, and return its results as one array.

    The array is allocated once, since many small ones would hold on to far more memory. A large
    one is backed by a temporary file, so that a recording of any length fits.
    """
    results, done = np.empty((0, 0), np.float32), 0
    for result in map(network, batches):
        if not done:
            results = _allocate((count, *result.shape[1:]), result.dtype)
        results[done : done + len(result)] = result
        done += len(result)
    return results


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    if math.prod(shape) * dtype.itemsize < _MAX_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    return temporary_array(shape, dtype)
