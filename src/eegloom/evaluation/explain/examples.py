"""The EEG around some of a detector's hits, misses and false alarms."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eegloom.core.arrays import spread_evenly
from eegloom.corpus.store import Corpus
from eegloom.embedder.config import EmbedderConfig
from eegloom.plots import escape_math
from eegloom.targets.events.detection import Detection

_KINDS = {"hits": "Hit", "misses": "Miss", "false_alarms": "False alarm"}
_EXAMPLES = 3
_CHANNELS = 5
_WINDOWS_OF_CONTEXT = 1


def draw_examples(config: EmbedderConfig, test: Corpus, detection: Detection) -> Figure:
    """Draw evenly spread examples of each kind, which nobody has picked."""
    figure, columns = Figure(figsize=(11, 7.5), layout="constrained"), detection.answers()
    for panels, (kind, title) in zip(figure.subplots(3, _EXAMPLES), _KINDS.items(), strict=True):
        found = np.flatnonzero(columns[kind])
        chosen = found[spread_evenly(len(found), _EXAMPLES)].tolist()
        for axes, row in zip(panels, chosen, strict=False):
            _draw_example(axes, config, test, detection, row)
            name = test.entries[test.table["entry"][row]].row.path
            axes.set_title(f"{title}: {name[-32:]}", parse_math=False, fontsize="small")
        for axes in panels[len(chosen) :]:
            axes.set_axis_off()
    figure.supxlabel("Seconds. Marked events are shaded, and the red line is the probability.")
    return figure


def _draw_example(
    axes: Axes, config: EmbedderConfig, test: Corpus, detection: Detection, row: int
) -> None:
    settings, table = test.settings, test.table
    reach_s = (_WINDOWS_OF_CONTEXT + 0.01) * settings.window_s
    is_near = np.abs(table["start_s"] - table["start_s"][row]) <= reach_s
    rows = np.flatnonzero(is_near & (table["entry"] == table["entry"][row]))
    shown = spread_evenly(len(config.channels), _CHANNELS)
    tiles = rows[:: max(1, settings.window_samples // settings.stride_samples)]
    signals = replace(test, screen=None).read(tiles, [config.channels[n] for n in shown])
    spacing = 6 * np.median(signals.std(-1)) + 1e-9
    for start_s, window in zip(table["start_s"][tiles], signals, strict=True):
        time_s = start_s + np.arange(settings.window_samples) / settings.rate_hz
        traces = (window - signals.mean((0, 2))[:, None]) / spacing - np.arange(len(shown))[:, None]
        axes.plot(time_s[::2], traces.T[::2], color="#1c2430", linewidth=0.5)
    background = detection.classes == settings.background
    probabilities = 1 - detection.probabilities[rows][:, background].sum(1)
    axes.plot(table["start_s"][rows] + settings.window_s / 2, 0.7 + probabilities, color="#c53030")
    limits = axes.get_xlim()
    for event in test.entries[table["entry"][row]].marked:
        if event.onset_s < limits[1] and event.onset_s + event.duration_s > limits[0]:
            axes.axvspan(event.onset_s, event.onset_s + event.duration_s, color="#bee3f8", zorder=0)
    axes.set(xlim=limits, ylim=(-len(shown), 1.8))
    axes.set_yticks(-np.arange(len(shown)), [escape_math(config.channels[n]) for n in shown])
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
