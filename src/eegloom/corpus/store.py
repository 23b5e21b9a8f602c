"""One split on disk: an index, a table of windows, and a memory-mapped array a recording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.section import Section
from eegloom.core.storage import Stored, damaged_file_error
from eegloom.corpus.repair import interpolate_channels
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.windows import Windows, channel_indices
from eegloom.recordings.channels import recorded_names
from eegloom.recordings.manifest import Row, column_names

EVENT = "event"
"""The label of windows that were cut at events."""

_WINDOW = np.dtype(
    [
        ("entry", "<i4"),
        ("offset", "<i8"),
        ("slack", "<i4"),
        ("start_s", "<f8"),
        ("flagged", "<f8"),
        ("event", "<i4"),
    ]
)
_NO_EVENT = -1
_OPEN_FILES = 64


class Entry(Section):
    """One recording of a corpus."""

    row: Row
    file: str
    """Its (sample, channel) array in signals/, named by a hash of the content."""
    source: str = ""
    """A hash of the file that it was made from."""
    channels: tuple[str, ...]
    recorded_channels: tuple[str, ...]
    classes: tuple[str, ...]
    """The table's `event` is a position in these."""
    simulated: bool

    @cached_property
    def recorded_names(self) -> tuple[str, ...]:
        return recorded_names(self.channels, self.recorded_channels)


class Index(Stored):
    FORMAT: ClassVar[str] = "corpus"

    preprocess: PreprocessSettings
    held_out: str
    entries: list[Entry]


def window_table(
    strided: Windows, trials: Windows, classes: Sequence[str], settings: PreprocessSettings
) -> Array:
    """One recording's rows of the table. `slack` is how far a window may slide in training."""
    table = np.zeros(len(strided) + len(trials), _WINDOW)
    table["offset"] = np.append(strided.offsets, trials.offsets)
    table["start_s"] = np.append(strided.start_s, trials.start_s)
    table["flagged"] = np.concatenate([strided.flagged, trials.flagged]).mean(axis=1)
    table["event"] = [_NO_EVENT] * len(strided) + [classes.index(name) for name in trials.classes]
    steps = np.diff(strided.offsets)
    adjoins = (strided.segments[1:] == strided.segments[:-1]) & (steps <= settings.window_samples)
    next_is_usable = table["flagged"][1 : len(strided)] <= settings.max_flagged_share
    table["slack"][: len(steps)] = steps * (adjoins & next_is_usable)
    return table


def write_index(folder: Path, index: Index, tables: Sequence[Array]) -> None:
    table = np.concatenate(tables)
    table["entry"] = np.repeat(np.arange(len(tables)), [len(part) for part in tables])
    np.save(folder / "windows.npy", table[table["event"] == _NO_EVENT])
    np.save(folder / "trials.npy", table[table["event"] != _NO_EVENT])
    index.save(folder)


@dataclass(frozen=True)
class Corpus:
    """Some windows of one split. Samples stay on disk until `read` asks for them."""

    folder: Path
    settings: PreprocessSettings
    held_out: str
    entries: list[Entry] = field(repr=False)
    table: Array = field(repr=False)
    signal: Callable[[str], Array] = field(repr=False)
    covariance: Array | None = field(default=None, repr=False)
    """Of the channels that will be read. With it, `read` fills in missing and flat ones."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        index, table = Index.load(folder), _mapped(folder, "windows.npy")
        signal = lru_cache(_OPEN_FILES)(partial(_mapped, folder / "signals"))
        return cls(folder, index.preprocess, index.held_out, index.entries, table, signal)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def simulated(self) -> bool:
        return any(entry.simulated for entry in self.entries)

    @property
    def clean(self) -> Array:
        return np.asarray(self.table["flagged"] == 0)

    @property
    def hours(self) -> float:
        """That the windows cover, overlapping or not."""
        steps_s = np.diff(self.table["start_s"], append=np.inf)
        steps_s[np.flatnonzero(np.diff(self.table["entry"]))] = np.inf
        return float(np.minimum(steps_s, self.settings.window_s).sum() / 3600)

    def subset(self, which: Array) -> Self:
        return replace(self, table=self.table[which])

    def trials(self) -> Self:
        """The split's windows at events, in place of those at a stride."""
        return replace(self, table=_mapped(self.folder, "trials.npy"))

    def usable(self) -> Self:
        """The windows that are fit to train on."""
        return self.subset(self.table["flagged"] <= self.settings.max_flagged_share)

    def at_most(self, count: int, keeping: Array | None = None) -> Self:
        """An evenly spread sample, the same each time, and a window of any label that it misses."""
        sample = _spread(len(self), count)
        if keeping is not None:
            names, firsts = np.unique(keeping, return_index=True)
            sample = np.union1d(sample, firsts[~np.isin(names, keeping[sample])])
        return self.subset(sample)

    def at_most_patches(self, count: int) -> Self:
        """As `at_most`, by seconds of single channels."""
        per_window = (
            self.per_window(lambda entry: len(entry.channels)).mean() * self.settings.window_s
        )
        return self.at_most(max(1, int(count / per_window)))

    def at_most_per_person(self, count: int | None) -> Self:
        if count is None:
            return self
        people = self._numbered(lambda entry: entry.row.person)[1]
        own = np.split(people.argsort(kind="stable"), np.bincount(people).cumsum()[:-1])
        return self.subset(np.sort(np.concatenate([w[_spread(len(w), count)] for w in own])))

    def per_window(self, describe: Callable[[Entry], object]) -> Array:
        return np.asarray(np.array([describe(e) for e in self.entries])[self.table["entry"]])

    def labels(self, column: str) -> Array:
        if column == EVENT and self._holds_trials:
            return np.array(
                [self.entries[e].classes[n] for e, n in self.table[["entry", "event"]].tolist()]
            )
        return self.per_window(lambda entry: entry.row.label(column))

    def columns(self) -> dict[str, Array]:
        """Every column of the manifest, and `start_s`, for each window."""
        names = column_names(entry.row for entry in self.entries)
        names |= {EVENT} if self._holds_trials else set()
        labels = {name: self.labels(name) for name in sorted(names)}
        return labels | {"start_s": self.table["start_s"]}

    def montage_windows(self) -> dict[tuple[str, ...], Array]:
        """Each montage, as its files spell it, and the numbers of its windows."""
        montages, numbers = self._numbered(lambda entry: entry.recorded_names)
        return {montages[n]: np.flatnonzero(numbers == n) for n in np.unique(numbers)}

    def by_montage(self) -> dict[tuple[str, ...], Self]:
        return {names: self.subset(windows) for names, windows in self.montage_windows().items()}

    def by_dataset(self) -> dict[str, Self]:
        names, numbers = self._numbered(lambda entry: (entry.row.dataset or "unnamed",))
        return {names[n][0]: self.subset(numbers == n) for n in np.unique(numbers)}

    def read(self, windows: Array, channels: Sequence[str], slide: Array | float = 0.0) -> Array:
        """Return (window, channel, sample). `slide` is the share of its slack that each moves."""
        length, rows = self.settings.window_samples, self.table[windows]
        offsets = rows["offset"] + (slide * rows["slack"]).astype(int)
        signals = np.zeros((len(rows), len(channels), length), np.float32)
        for target, number, offset in zip(signals, rows["entry"], offsets, strict=True):
            entry = self.entries[number]
            present, columns = channel_indices(tuple(channels), entry.channels)
            target[present] = self.signal(entry.file)[offset : offset + length].T[columns]
        return (
            signals if self.covariance is None else interpolate_channels(signals, self.covariance)
        )

    def batches(self, channels: Sequence[str], size: int = 64) -> Iterator[Array]:
        """Every window once, in order."""
        for start in range(0, len(self), size):
            yield self.read(np.arange(start, min(start + size, len(self))), channels)

    @property
    def _holds_trials(self) -> bool:
        return bool(len(self) and self.table["event"][0] != _NO_EVENT)

    def _numbered(
        self, key: Callable[[Entry], tuple[str, ...]]
    ) -> tuple[list[tuple[str, ...]], Array]:
        """The distinct keys, and each window's position among them."""
        numbers = {value: n for n, value in enumerate(sorted(set(map(key, self.entries))))}
        return list(numbers), self.per_window(lambda entry: numbers[key(entry)])


def _spread(total: int, count: int) -> Array:
    return np.linspace(0, total - 1, min(count, total)).round().astype(int)


def _mapped(folder: Path, name: str) -> Array:
    try:
        return np.asarray(np.load(folder / name, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise damaged_file_error(folder / name) from error
