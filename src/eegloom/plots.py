"""Figures, as pure functions of arrays."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import PercentFormatter

from eegloom.core.arrays import Array
from eegloom.recordings.electrodes.caps import scalp_map_positions

Curves = Mapping[str, tuple[Array, Array]]


def escape_math(text: str) -> str:
    """Escape dollar signs, which Matplotlib would read as mathematics."""
    return text.replace("$", r"\$")


def plot_spectra(datasets: Mapping[str, Array]) -> Figure:
    """Draw each dataset's power spectrum before and after preprocessing.

    Each array is (2, frequency): before and after, at 0, 1, 2 Hz and so on.
    """
    figure, axes = new_figure("Spectra before (dotted) and after preprocessing", "Hz", "uV²/Hz")
    for name, (before, after) in datasets.items():
        (line,) = axes.semilogy(after, label=escape_math(name))
        axes.semilogy(before, color=line.get_color(), linestyle=":")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 1e-4))
    add_legend(axes)
    return figure


def plot_systems(curves: Curves, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    """Draw each system's (x, y) shares, the first in bold, with the legend beside them."""
    figure, axes = new_figure("Errors on the test split", x_label, y_label)
    for number, (title, (x, y)) in enumerate(curves.items()):
        axes.plot(x, y, label=title, linewidth=1.2 if number else 2.5)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(axes)
    return figure, axes


def plot_error_curves(curves: Curves, limit: float) -> Figure:
    """Draw each system's false rejects against its false accepts, both up to `limit`."""
    figure, axes = plot_systems(curves, "False accepts", "False rejects")
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    axes.set(xlim=(0, limit), ylim=(0, limit))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def draw_scalp_map(
    axes: Axes, values: Mapping[str, float], number_format: str, *, signed: bool = False
) -> None:
    """Draw each channel's value on a head seen from above, or as a bar if none has a position."""
    positions = scalp_map_positions(list(values))
    if not positions:
        axes.bar(range(len(values)), list(values.values()))
        axes.set_xlabel("Channel, in order")
        return
    axes.add_patch(Circle((0, 0), 1, fill=False, color="grey", zorder=0))
    axes.plot([-0.1, 0, 0.1], [0.99, 1.12, 0.99], color="grey", linewidth=1)  # The nose.
    colours = np.array([values[name] for name in positions])
    limit, radius = np.abs(colours).max() or 1, min(0.11, 0.6 / len(colours) ** 0.5)
    dots = PatchCollection(
        [Circle(position, radius) for position in positions.values()],
        array=colours,
        cmap="RdBu_r" if signed else "viridis",
        clim=(-limit if signed else 0, limit),
        edgecolor="grey",
        label="\n".join(positions),
    )
    axes.add_collection(dots)
    axes.figure.colorbar(dots, ax=axes, shrink=0.6, format=number_format)
    axes.set(aspect="equal", xlim=(-1.25, 1.25), ylim=(-1.25, 1.25))
    axes.set_axis_off()


def add_legend(axes: Axes) -> None:
    """Put the legend beside the axes, where it covers nothing."""
    axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def new_figure(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
