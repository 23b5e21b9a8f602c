"""Pictures, as pure functions of arrays."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from eegloom.core.arrays import Array
from eegloom.core.storage import atomic


def save(figure: Figure, path: Path, *, simulated: bool) -> None:
    if simulated:
        figure.suptitle("Simulated data", color="firebrick", fontsize="medium")
    with atomic(path) as draft:
        figure.savefig(draft, dpi=110)


def bars(title: str, unit: str, groups: Mapping[str, Mapping[str, float]]) -> Figure:
    """A stacked bar for each group."""
    figure, axes = _canvas(title, "", unit)
    bottom = np.zeros(len(groups))
    for layer in next(iter(groups.values())):
        heights = [layers[layer] for layers in groups.values()]
        axes.bar(list(groups), heights, bottom=bottom, label=layer)
        bottom += heights
    axes.legend()
    return figure


def spectra(datasets: Mapping[str, Array]) -> Figure:
    """Each dataset has (before and after, hertz from 0)."""
    figure, axes = _canvas("Spectra before (dotted) and after preprocessing", "Hz", "uV²/Hz")
    for name, (before, after) in datasets.items():
        (line,) = axes.semilogy(after, label=name.replace("$", r"\$"))
        axes.semilogy(before, color=line.get_color(), linestyle=":")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 1e-4))
    axes.legend()
    return figure


def code_usage(counts: Array) -> Figure:
    title = f"{np.count_nonzero(counts)} of {len(counts)} codes used in validation"
    figure, axes = _canvas(title, "Codes, commonest first", "Patches")
    axes.plot(np.arange(1, len(counts) + 1), np.sort(counts)[::-1], label="counted")
    axes.axhline(counts.mean(), color="grey", linestyle="--", label="even use")
    axes.set_yscale("symlog", linthresh=1)
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure


def error_curves(curves: Mapping[str, tuple[Array, Array]]) -> Figure:
    """Each curve is its false accept and false reject rates."""
    figure, axes = _canvas("Errors on the test split", "False accepts", "False rejects")
    for name, (false_accepts, false_rejects) in curves.items():
        axes.plot(false_accepts, false_rejects, label=name)
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label="equal errors")
    axes.set(xlim=(0, 0.5), ylim=(0, 0.5))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend()
    return figure


def _canvas(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
