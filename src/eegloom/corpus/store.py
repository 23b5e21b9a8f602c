"""Reading one split of a corpus: its recordings, its windows and their labels."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, SkipValidation

from eegloom.core.arrays import Array, positions_by_number, spread_evenly
from eegloom.core.errors import EegloomError
from eegloom.core.section import Section
from eegloom.corpus.files import SplitFiles, load_signals, load_split, read_samples
from eegloom.corpus.label_types import LabelType, find_non_number, parse_number
from eegloom.corpus.screen import Cleaning, Screen
from eegloom.corpus.tables import TRIAL_ROW
from eegloom.preprocessing.quality.interpolation import interpolate_channels
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.preprocessing.windows import channel_indices, subtract_baseline
from eegloom.recordings.electrodes.channels import electrodes_of, modern_name, recorded_names
from eegloom.recordings.electrodes.head_frame import Position
from eegloom.recordings.events.codes import LabelledEvent
from eegloom.recordings.listing.manifest import Row, column_names

EVENT = "event"
"""The label column that holds the class of each trial."""


class Entry(Section):
    """One recording of a corpus. Recordings with the same montage share the unvalidated fields."""

    row: Row
    file: str
    """The name of its (sample, channel) array in signals/, which is a hash of the content."""
    source: str = ""
    """A hash of the file that it was made from."""
    samples_hash: str = ""
    """A hash of its unfiltered samples, which an anonymised copy of that file shares."""
    channels: SkipValidation[tuple[str, ...]] = ()
    recorded_channels: SkipValidation[tuple[str, ...]] = ()
    """Each channel's label in the recording's file."""
    positions: SkipValidation[dict[str, Position]] = Field(default_factory=dict)
    """The position of each of its electrodes whose place is known."""
    reference: str | None = None
    """The reference of the stored samples: "average", electrodes' names, or None if unknown."""
    classes: tuple[str, ...]
    """The classes of its trials. A trial's `event` in the table is a position in these."""
    marked: SkipValidation[tuple[LabelledEvent, ...]] = ()
    """The events to detect, if its windows slide."""
    simulated: bool = False
    hum: tuple[float, ...] = ()
    """Its log power at 50 and 60 Hz before filtering. Only the labels hold it."""

    @cached_property
    def recorded_names(self) -> tuple[str, ...]:
        return recorded_names(self.channels, self.recorded_channels)


@dataclass(frozen=True)
class Corpus:
    """Some windows of one split. Samples stay on disk until `read` asks for them."""

    folder: Path
    settings: PreprocessSettings
    held_out: str
    """The column by which the recordings were split, such as "subject"."""
    entries: list[Entry] = field(repr=False)
    table: Array = field(repr=False)
    """A row for each window, with the fields of `tables.WINDOW_ROW` or `tables.TRIAL_ROW`."""
    files: SplitFiles = field(repr=False)
    covariance: Array | None = field(default=None, repr=False)
    """The covariance of the channels to read. If set, `read` fills in missing and flat ones."""
    screen: Screen | None = field(default=None, repr=False)
    """If set, `read` gives one model's channels, as that model gets them from a new file."""
    cleaning: Cleaning | None = field(default=None, repr=False)
    """If set, `read` gives the channels as one model's trunks get them."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Open a split's folder, with its labels and its windows of `preprocess.window_s`."""
        return cls._from_files(folder, load_split(folder))

    @classmethod
    def open_signals(cls, folder: Path) -> Self:
        """Open a split's folder for pretraining, with whole-second windows and without labels/."""
        corpus = cls._from_files(folder, load_signals(folder))
        if not len(corpus):
            raise EegloomError(describe_no_whole_seconds(corpus))
        return corpus

    @classmethod
    def _from_files(cls, folder: Path, files: SplitFiles) -> Self:
        entries = _make_entries(files)
        return cls(folder, files.settings, files.signals.held_out, entries, files.windows, files)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def simulated(self) -> bool:
        return any(entry.simulated for entry in self.entries)

    @property
    def clean(self) -> Array:
        """Whether each window has no flagged channel."""
        return np.asarray(self.table["flagged"] == 0)

    @property
    def hours(self) -> float:
        """The time that the windows cover. Where they overlap, it counts once."""
        steps_s = np.diff(self.table["start_s"], append=np.inf)
        steps_s[np.flatnonzero(np.diff(self.table["entry"]))] = np.inf
        return float(np.minimum(steps_s, self.settings.window_s).sum() / 3600)

    def subset(self, which: Array) -> Self:
        """Keep the windows that a mask or an array of positions selects."""
        return replace(self, table=self.table[which])

    def with_settings(self, settings: PreprocessSettings) -> Self:
        """Return the same samples and windows of a labelled split, under other settings."""
        assert self.files.labels
        labels = self.files.labels.model_copy(update={"preprocess": settings})
        return replace(self, settings=settings, files=replace(self.files, labels=labels))

    def trials(self) -> Self:
        """Return all the split's trials, in place of these windows."""
        return replace(self, table=self.files.trials, settings=self.files.settings)

    def whole_second_windows(self) -> Self:
        """Return all the split's pretraining windows, with their recordings' labels."""
        settings = self.settings.for_tokenizer()
        return replace(self, table=self.files.whole_seconds, settings=settings)

    def trainable(self) -> Self:
        """Keep the windows that have few enough flagged channels to train on."""
        return self.subset(self.table["flagged"] <= self.settings.max_flagged_share)

    def at_most(self, count: int, keeping: str | None = None) -> Self:
        """Keep `count` evenly spread windows, the same ones each time.

        Each label of the column `keeping` that the sample misses gets one additional window.
        """
        sample = spread_evenly(len(self), count)
        if keeping is not None:
            _, numbers = self.numbered(keeping)
            labels, first_windows = np.unique(numbers, return_index=True)
            sample = np.union1d(sample, first_windows[~np.isin(labels, numbers[sample])])
        return self.subset(sample)

    def at_most_labels(self, column: str, count: int, preferring: Array | None = None) -> Self:
        """Keep the windows of `count` evenly spread labels, including all in `preferring`."""
        names, numbers = self.numbered(column)
        is_kept = np.isin(names, [] if preferring is None else preferring)
        others = np.flatnonzero(~is_kept)
        is_kept[others[spread_evenly(len(others), max(0, count - is_kept.sum()))]] = True
        return self.subset(is_kept[numbers])

    def at_most_patches(self, count: int) -> Self:
        """Keep evenly spread windows that hold about `count` patches (seconds of one channel)."""
        mean_channels = self.per_window(lambda entry: len(entry.channels)).mean()
        return self.at_most(max(1, int(count / (mean_channels * self.settings.window_s))))

    def at_most_per_person(self, count: int | None) -> Self:
        """Keep `count` evenly spread windows of each person, or all of them if it is None."""
        if count is None:
            return self
        _, people = self._group_by(lambda entry: entry.row.person)
        by_person = positions_by_number(people)
        kept = [windows[spread_evenly(len(windows), count)] for windows in by_person]
        return self.subset(np.sort(np.concatenate(kept)))

    def per_window(self, describe: Callable[[Entry], object]) -> Array:
        """Call `describe` once for each recording, and return its result for each window."""
        per_entry = np.array([describe(entry) for entry in self.entries])
        return np.asarray(per_entry[self.table["entry"]])

    def labels(self, column: str) -> Array:
        """Return each window's label as text, which is empty where it has none."""
        names, numbers = self.numbered(column)
        return np.asarray(names[numbers])

    def numbered(self, column: str) -> tuple[Array, Array]:
        """Return the windows' distinct labels in order, and each window's position among them.

        Among millions of windows, that is far quicker and smaller than `labels`.
        """
        cells, positions = self._look_up(column)
        used = np.flatnonzero(np.bincount(positions))
        names, of_used = np.unique(np.array(cells, str)[used], return_inverse=True)
        numbers = np.zeros(len(cells), np.int32)
        numbers[used] = of_used
        return names, numbers[positions]

    def distinct(self, column: str) -> Array:
        """Return each label that a window has, once and in order."""
        return self.numbered(column)[0]

    def label_type(self, column: str) -> LabelType:
        """Say whether a column holds numbers or text, judged by the recordings of all splits."""
        return self.files.label_types.get(column.lower(), "text")

    def values(self, column: str) -> Array:
        """Return each window's label as a float, which is NaN where it has none."""
        cells, positions = self._look_up(column)
        if self.label_type(column) == "text":
            example = find_non_number(cells)
            if example is not None:
                raise EegloomError(
                    f"The column '{column}' holds '{example}', which is not clearly a number. "
                    "Write numbers such as 1250 or 23.5, and leave unknown values empty."
                )
        return np.asarray(np.array([parse_number(cell) for cell in cells])[positions])

    def columns(self) -> dict[str, Array]:
        """Return each window's `start_s`, and its label in every column."""
        names = column_names(entry.row for entry in self.entries)
        if self._holds_trials:
            names.add(EVENT)
        labels = {name: self.labels(name) for name in sorted(names)}
        return labels | {"start_s": self.table["start_s"]}

    def electrode_positions(self, channels: Sequence[str]) -> dict[str, Position]:
        """Return the mean position over the recordings of each electrode of `channels`.

        A bipolar channel gives both of its electrodes. One whose place is unknown is left out.
        """
        known = defaultdict(list)
        for entry in self.entries:
            for electrode, position in entry.positions.items():
                known[electrode].append(position)
        means = {}
        for channel in channels:
            for electrode in electrodes_of(channel):
                positions = known.get(electrode) or known.get(modern_name(electrode))
                if positions:
                    x, y, z = np.mean(positions, axis=0).tolist()
                    means[electrode] = x, y, z
        return means

    def montage_windows(self) -> dict[tuple[str, ...], Array]:
        """Return the positions of each montage's windows, keyed by its recorded channel names."""
        montages, numbers = self._group_by(lambda entry: entry.recorded_names)
        return {montages[n]: np.flatnonzero(numbers == n) for n in np.unique(numbers)}

    def by_montage(self) -> dict[tuple[str, ...], Self]:
        return {names: self.subset(windows) for names, windows in self.montage_windows().items()}

    def by_dataset(self) -> dict[str, Self]:
        datasets, numbers = self._group_by(lambda entry: (entry.row.dataset or "unnamed",))
        return {datasets[n][0]: self.subset(numbers == n) for n in np.unique(numbers)}

    def read(self, windows: Array, channels: Sequence[str], slide: Array | float = 0.0) -> Array:
        """Read the windows at these positions as (window, channel, sample).

        Each window moves later by the share `slide` of its slack. A channel that a recording lacks
        is 0, unless the corpus has a `covariance` to interpolate it with.
        """
        length, rows = self.settings.window_samples, self.table[windows]
        offsets = rows["offset"] + (slide * rows["slack"]).astype(int)
        wanted = self.cleaning.reads if self.cleaning else tuple(channels)
        signals = np.zeros((len(rows), len(wanted), length), np.float32)
        for signal, number, offset in zip(signals, rows["entry"], offsets.tolist(), strict=True):
            entry = self.entries[number]
            samples = self._read_samples(entry, offset).T
            if self.screen:
                signal[:] = self.screen.maps[number].apply(samples)
            else:
                present, columns = channel_indices(wanted, entry.channels)
                signal[present] = samples[columns]
        if self.screen:
            self.screen.clear_bad_signal(signals, rows["entry"], self.settings)
        subtract_baseline(signals, self.settings)
        if self.covariance is not None:
            interpolate_channels(signals, self.covariance)
        if self.cleaning:
            kept = [self.cleaning.gives.index(name) for name in channels]
            return self.cleaning.apply(signals).take(kept, axis=1)
        return signals

    def batches(self, channels: Sequence[str], size: int = 64) -> Iterator[Array]:
        """Read every window once, in order, in batches of (window, channel, sample)."""
        for start in range(0, len(self), size):
            yield self.read(np.arange(start, min(start + size, len(self))), channels)

    def _read_samples(self, entry: Entry, offset: int) -> Array:
        """Read one window of a recording, as (sample, channel)."""
        shape = self.settings.window_samples, len(entry.channels)
        file = f"{self.folder}/signals/{entry.file}"
        return read_samples(file, offset, shape, np.dtype(self.settings.store_as))

    @property
    def _holds_trials(self) -> bool:
        return bool(self.table.dtype == TRIAL_ROW)

    def _look_up(self, column: str) -> tuple[list[str], Array]:
        """Return the labels of the windows' recordings, and each window's position among them."""
        has_windows = np.bincount(self.table["entry"]) > 0
        entries = [self.entries[number] for number in np.flatnonzero(has_windows)]
        positions = (has_windows.cumsum() - 1)[self.table["entry"]]
        if column == EVENT and self._holds_trials:
            classes = [name for entry in entries for name in entry.classes]
            firsts = np.cumsum([0, *(len(entry.classes) for entry in entries)])
            return classes, firsts[positions] + self.table["event"]
        return [entry.row.label(column) for entry in entries], positions

    def _group_by(
        self, key: Callable[[Entry], tuple[str, ...]]
    ) -> tuple[list[tuple[str, ...]], Array]:
        """Return the distinct keys in order, and each window's position among them."""
        keys = sorted({key(entry) for entry in self.entries})
        numbers = {value: number for number, value in enumerate(keys)}
        return keys, self.per_window(lambda entry: numbers[key(entry)])


def describe_no_whole_seconds(corpus: Corpus) -> str:
    """Explain that a split has no window for the tokenizer."""
    seconds = corpus.settings.for_tokenizer().window_s
    return (
        f"No {corpus.folder.name} recording lasts {seconds} s without a gap, so the tokenizer has "
        "no window: it reads whole seconds, and rounds preprocess.window_s up. Use the continuous "
        f"recordings, or epochs of at least {seconds} s."
    )


def _make_entries(files: SplitFiles) -> list[Entry]:
    entries = []
    for number, signal in enumerate(files.signals.recordings):
        cells = signal.model_dump(include={"path", "dataset", "subject", "session", "labels"})
        labels = files.labels.recordings[number] if files.labels else None
        if labels:
            cells |= labels.model_dump(include={"split", "events", "labels"})
        entries.append(
            Entry(
                row=Row(**cells),
                file=signal.file,
                source=signal.source,
                samples_hash=signal.samples_hash,
                reference=signal.reference,
                simulated=signal.simulated,
                classes=labels.classes if labels else (),
                marked=labels.marked if labels else (),
                hum=labels.hum if labels else (),
                **dict(files.signals.montages[signal.montage]),
            )
        )
    return entries
