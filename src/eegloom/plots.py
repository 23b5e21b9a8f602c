"""Pictures, as pure functions of arrays."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eegloom.core.arrays import Array
from eegloom.core.storage import atomic


def save(figure: Figure, path: Path, *, simulated: bool) -> None:
    with atomic(path) as draft:
        mark(figure, simulated=simulated).savefig(draft, dpi=110)


def mark(figure: Figure, *, simulated: bool) -> Figure:
    if simulated:
        figure.suptitle("Simulated data", color="firebrick", fontsize="medium")
    return figure


def plain(text: str) -> str:
    """Matplotlib reads dollar signs as mathematics."""
    return text.replace("$", r"\$")


def spectra(datasets: Mapping[str, Array]) -> Figure:
    """Each dataset has (before and after, hertz from 0)."""
    figure, axes = canvas("Spectra before (dotted) and after preprocessing", "Hz", "uV²/Hz")
    for name, (before, after) in datasets.items():
        (line,) = axes.semilogy(after, label=plain(name))
        axes.semilogy(before, color=line.get_color(), linestyle=":")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 1e-4))
    axes.legend()
    return figure


def canvas(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
