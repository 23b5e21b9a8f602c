"""Each class's mean waveform and spectrum in the training windows, with scalp maps."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from matplotlib.figure import Figure, SubFigure
from scipy import stats
from scipy.signal import welch

from eegloom.core.arrays import Array, spread_evenly
from eegloom.core.console import log
from eegloom.core.errors import format_list
from eegloom.corpus.store import Corpus
from eegloom.embedder.config import EmbedderConfig
from eegloom.evaluation.statistics.units import find_units
from eegloom.plots import add_legend, draw_scalp_map, escape_math
from eegloom.recordings.electrodes.channels import standard_name

_WINDOWS_PER_CLASS = 500
_MAX_CLASSES = 8
_MAPS_PER_ROW = 4
_HIGHEST_HZ = 45
_SEGMENT_S = 2
_FEWEST_UNITS = 3
_BLOCKS = 10


@dataclass(frozen=True)
class Averages:
    """One measure of each class's windows, along time or frequency."""

    classes: list[str]
    channels: Sequence[str]
    axis: Array
    """The time of each point in seconds, or its frequency in hertz."""
    means: Array
    """The (class, channel, point) means."""
    deviations: Array
    """The (channel, point) standard deviations within a class."""
    by_unit: list[dict[int, Array]]
    """For each class, the (channel, point) means of each person, or of a smaller unit."""
    unit: str

    @property
    def differences(self) -> Array:
        """Each class's means, minus the mean of the classes."""
        return np.asarray(self.means - self.means.mean(0))

    def estimate(self, number: int, minus: int | None = None) -> tuple[Array, Array]:
        """Return the mean over units, and its 95% margin, of a class or of a difference wave."""
        ours = self.by_unit[number]
        if minus is None:
            return _estimate_mean(list(ours.values()))
        theirs = self.by_unit[minus]
        if len(paired := ours.keys() & theirs.keys()) > min(len(ours), len(theirs)) / 2:
            return _estimate_mean([ours[unit] - theirs[unit] for unit in sorted(paired)])
        (mean, margin), (other_mean, other_margin) = self.estimate(number), self.estimate(minus)
        return mean - other_mean, np.hypot(margin, other_margin)

    def find_peak(self, number: int | None = None) -> tuple[int, int]:
        """Return the channel and the point of the largest effect size, for a class or for any."""
        effects = np.abs(self.differences) / (self.deviations + 1e-9)
        sizes = effects.max(0) if number is None else effects[number]
        channel, point = np.unravel_index(sizes.argmax(), sizes.shape)
        return int(channel), int(point)


def average_waveforms(config: EmbedderConfig, training: Corpus) -> Averages:
    """Average microvolts. Without a baseline interval, each trial's mean is subtracted."""
    signal = config.signal

    def to_microvolts(signals: Array) -> Array:
        level = 0 if signal.baseline_corrected else signals.mean(-1, keepdims=True)
        return np.asarray((signals - level) * signal.scale_uv)

    time_s = config.preprocess.event_offset_s + np.arange(signal.samples) / signal.rate_hz
    return _average(config, training, time_s, to_microvolts)


def average_spectra(config: EmbedderConfig, training: Corpus) -> Averages:
    """Average decibels of uV²/Hz."""
    signal = config.signal
    length = min(signal.samples, _SEGMENT_S * signal.rate_hz)
    hz = np.fft.rfftfreq(length, 1 / signal.rate_hz)
    is_shown = (hz > 0) & (hz <= _HIGHEST_HZ)
    is_shown[is_shown] = signal.passes(hz[is_shown])

    def to_decibels(signals: Array) -> Array:
        power = welch(signals * signal.scale_uv, signal.rate_hz, nperseg=length)[1]
        return np.asarray(10 * np.log10(power[..., is_shown] + 1e-9))

    return _average(config, training, hz[is_shown], to_decibels)


def draw_class_averages(
    config: EmbedderConfig, training: Corpus, channels: Sequence[str]
) -> dict[str, Figure]:
    """Return the figures by their file names. Without `channels`, each shows its peak's."""
    if "averages" not in config.target.explanations:
        return {}
    known, names = config.signal.channels, list(map(standard_name, channels))
    if lacking := [name for name in names if name not in known]:
        log.warning("evaluation.average_channels: the model lacks %s.", format_list(lacking))
    rows, figures = [known.index(name) for name in names if name in known], {}
    if config.trunks.time_locked:
        waveforms = average_waveforms(config, training)
        figures["waveforms.png"] = _draw(waveforms, rows, "Mean waveform", "s", "uV")
    spectra = average_spectra(config, training)
    return figures | {"spectra.png": _draw(spectra, rows, "Mean spectrum", "Hz", "dB")}


def _draw(averages: Averages, rows: list[int], title: str, axis_unit: str, unit: str) -> Figure:
    """Draw each channel's curves and difference waves, and each class's peak as a map."""
    rows = rows or [averages.find_peak()[0]]
    map_rows = (len(averages.classes) - 1) // _MAPS_PER_ROW + 1
    heights = [3.2 * len(rows), 2.9 * map_rows]
    figure = Figure(figsize=(11, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    panels = figure.add_subfigure(grid[0]).subplots(len(rows), 2, squeeze=False)
    for row, (left, right) in zip(rows, panels, strict=True):
        channel = averages.channels[row]
        left.set_title(f"{title} at {channel}, over {averages.unit}", parse_math=False)
        right.set_title(f"Minus {averages.classes[0]:.24}, at {channel}", parse_math=False)
        right.axhline(0, color="grey", linestyle=":")
        for number, name in enumerate(map(escape_math, averages.classes)):
            for axes, minus in ((left, None), (right, 0))[: 1 + bool(number)]:
                mean, margin = (values[row] for values in averages.estimate(number, minus))
                band, colour = (mean - margin, mean + margin), f"C{number}"
                axes.plot(averages.axis, mean, color=colour, label=name)
                axes.fill_between(
                    averages.axis, *band, color=colour, alpha=0.2, label=f"_{name}, 95%"
                )
                axes.set(xlabel=axis_unit, ylabel=unit)
                axes.spines[["top", "right"]].set_visible(False)
        add_legend(left)
    _draw_maps(figure.add_subfigure(grid[1]), averages, map_rows, axis_unit, unit)
    return figure


def _draw_maps(panel: SubFigure, averages: Averages, rows: int, axis_unit: str, unit: str) -> None:
    for number, name in enumerate(averages.classes):
        point = averages.find_peak(number)[1]
        axes = panel.add_subplot(rows, min(len(averages.classes), _MAPS_PER_ROW), number + 1)
        title = f"{name:.24} at {averages.axis[point]:.3g} {axis_unit}"
        axes.set_title(title, parse_math=False, fontsize="medium")
        values = averages.differences[number, :, point].tolist()
        by_channel = dict(zip(averages.channels, values, strict=True))
        draw_scalp_map(axes, by_channel, f"%.2g {unit}", signed=True)


def _average(
    config: EmbedderConfig, training: Corpus, axis: Array, measure: Callable[[Array], Array]
) -> Averages:
    groups = config.target.name_strata(training)
    names, counts = np.unique(groups, return_counts=True)
    commonest = names[np.sort(np.argsort(-counts, kind="stable")[:_MAX_CLASSES])].tolist()
    units = find_units(training)
    unit, numbers = units.name, units.numbers
    if units.total < _FEWEST_UNITS:
        unit, numbers = "blocks of time", np.arange(len(training)) * _BLOCKS // len(training)
    means, variances, by_unit = [], [], []
    for name in commonest:
        rows = np.flatnonzero(groups == name)
        rows = rows[spread_evenly(len(rows), _WINDOWS_PER_CLASS)]
        squares, totals = np.zeros(()), defaultdict[int, Array](lambda: np.zeros(()))
        batches = map(measure, training.subset(rows).batches(config.signal.channels))
        for number, values in zip(numbers[rows], chain.from_iterable(batches), strict=True):
            totals[number], squares = totals[number] + values, squares + np.square(values)
        counts = np.bincount(numbers[rows])
        by_unit.append({number: total / counts[number] for number, total in totals.items()})
        means.append(np.sum(list(totals.values()), axis=0) / len(rows))
        variances.append((squares / len(rows) - means[-1] ** 2).clip(min=0))
    deviations, channels = np.sqrt(np.mean(variances, axis=0)), config.signal.channels
    return Averages(commonest, channels, axis, np.stack(means), deviations, by_unit, unit)


def _estimate_mean(values: list[Array]) -> tuple[Array, Array]:
    """Return the mean, and the margin of Student's t. One value has none."""
    mean = np.mean(values, axis=0)
    if len(values) < 2:
        return mean, np.full_like(mean, np.nan)
    return mean, stats.t.isf(0.025, len(values) - 1) * stats.sem(values)
