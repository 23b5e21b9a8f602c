"""NumPy arrays, whose shapes docstrings give: filling them, and files of them with a version."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import NDArray

from eegloom.core.errors import EegloomError
from eegloom.core.storage import atomic_write

Array = NDArray[Any]
Network = Callable[[Array], Array]
"""From a batch of (window, channel, sample) to a row for each window."""

_MAX_BYTES_IN_MEMORY = 2**26


def save_arrays(path: str | PathLike[str], version: int, arrays: Mapping[str, Any]) -> None:
    """Those that are None are left out."""
    present = {name: value for name, value in arrays.items() if value is not None}
    with atomic_write(Path(path)) as draft, draft.open("wb") as file:
        np.savez(file, version=version, **present)


@contextmanager
def open_arrays(
    path: str | PathLike[str], version: int, expected: str
) -> Iterator[Mapping[str, Array]]:
    """An array that the block misses, or cannot use, is an error that says what was `expected`."""
    if not Path(path).is_file():
        found = "is a folder" if Path(path).is_dir() else "does not exist"
        raise EegloomError(f"{path} {found}. It should be {expected}.")
    try:
        with Path(path).open("rb") as file, np.load(file) as saved:
            if (found := saved.get("version", 1)) > version:
                raise EegloomError(
                    f"{path} has format version {found}, but this eegloom reads up to {version}. "
                    "Install a newer eegloom."
                )
            yield saved
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile, ZlibError) as error:
        raise EegloomError(f"{path} is damaged, or is not {expected}.") from error


def apply_to_batches(network: Network, batches: Iterable[Array], count: int) -> Array:
    """Into one array made at once, as many small ones would pin far more memory.

    A large one lies in a temporary file, so that a recording of any length fits.
    """
    results, done = np.empty((0, 0), np.float32), 0
    for result in map(network, batches):
        if not done:
            results = _empty((count, *result.shape[1:]), result.dtype)
        results[done : (done := done + len(result))] = result
    return results


def _empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    if math.prod(shape) * dtype.itemsize < _MAX_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
