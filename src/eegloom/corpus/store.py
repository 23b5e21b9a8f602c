"""One split on disk: an index, a table of windows, and a memory-mapped array a recording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.section import Section
from eegloom.core.storage import Stored, damaged
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.windows import Windows
from eegloom.recordings.manifest import Row

_WINDOW = np.dtype(
    [("entry", "<i4"), ("offset", "<i8"), ("slack", "<i4"), ("start_s", "<f8"), ("flagged", "<f8")]
)
_OPEN_FILES = 128


class Entry(Section):
    """One recording of a corpus."""

    row: Row
    file: str
    """Its (sample, channel) array in signals/, named by a hash of the content."""
    channels: tuple[str, ...]
    recorded_channels: tuple[str, ...]
    simulated: bool


class Index(Stored):
    FORMAT: ClassVar[str] = "corpus"

    preprocess: PreprocessSettings
    entries: list[Entry]


def window_table(windows: Windows, settings: PreprocessSettings) -> Array:
    """One recording's rows of the table. `slack` is how far a window may slide in training."""
    table = np.zeros(len(windows.start_s), _WINDOW)
    table["offset"] = np.arange(len(table)) * settings.window_samples
    table["start_s"] = windows.start_s
    table["flagged"] = windows.flagged.mean(axis=1)
    next_adjoins = np.abs(np.diff(windows.start_s) - settings.window_s) < 1e-6
    next_is_usable = table["flagged"][1:] <= settings.max_flagged_share
    table["slack"][:-1] = settings.window_samples * (next_adjoins & next_is_usable)
    return table


def write_index(folder: Path, index: Index, tables: Sequence[Array]) -> None:
    table = np.concatenate(tables)
    table["entry"] = np.repeat(np.arange(len(tables)), [len(part) for part in tables])
    np.save(folder / "windows.npy", table)
    index.save(folder)


@dataclass(frozen=True)
class Corpus:
    """Some windows of one split. Samples stay on disk until `read` asks for them."""

    settings: PreprocessSettings
    entries: list[Entry] = field(repr=False)
    table: Array = field(repr=False)
    signal: Callable[[str], Array] = field(repr=False)

    @classmethod
    def open(cls, folder: Path) -> Self:
        index = Index.load(folder)
        signal = lru_cache(_OPEN_FILES)(partial(_mapped, folder / "signals"))
        return cls(index.preprocess, index.entries, _mapped(folder, "windows.npy"), signal)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def simulated(self) -> bool:
        return any(entry.simulated for entry in self.entries)

    @property
    def clean(self) -> Array:
        return np.asarray(self.table["flagged"] == 0)

    def subset(self, which: Array) -> Self:
        return replace(self, table=self.table[which])

    def usable(self) -> Self:
        """The windows that are fit to train on."""
        return self.subset(self.table["flagged"] <= self.settings.max_flagged_share)

    def at_most(self, count: int) -> Self:
        """An evenly spread sample, the same each time."""
        spread = np.linspace(0, len(self) - 1, min(count, len(self)))
        return self.subset(spread.round().astype(int))

    def per_window(self, describe: Callable[[Entry], object]) -> Array:
        return np.asarray(np.array([describe(e) for e in self.entries])[self.table["entry"]])

    def labels(self, column: str) -> Array:
        return self.per_window(lambda entry: entry.row.label(column))

    def by_montage(self) -> dict[tuple[str, ...], Self]:
        montages = sorted({entry.channels for entry in self.entries})
        numbers = self.per_window(lambda entry: montages.index(entry.channels))
        return {montages[n]: self.subset(numbers == n) for n in np.unique(numbers)}

    def read(self, windows: Array, channels: Sequence[str], slide: Array | float = 0.0) -> Array:
        """Return (window, channel, sample). `slide` is the share of its slack that each moves."""
        length = self.settings.window_samples
        rows = self.table[windows]
        offsets = rows["offset"] + (slide * rows["slack"]).astype(int)
        signals = np.empty((len(rows), len(channels), length), np.float32)
        for target, number, offset in zip(signals, rows["entry"], offsets, strict=True):
            entry = self.entries[number]
            columns = [entry.channels.index(name) for name in channels]
            target[:] = self.signal(entry.file)[offset : offset + length].T[columns]
        return signals

    def batches(self, channels: Sequence[str], size: int = 64) -> Iterator[Array]:
        """Every window once, in order."""
        for start in range(0, len(self), size):
            yield self.read(np.arange(start, min(start + size, len(self))), channels)


def _mapped(folder: Path, name: str) -> Array:
    try:
        return np.asarray(np.load(folder / name, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise damaged(folder / name) from error
