"""Figures, as pure functions of arrays."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eegloom.core.arrays import Array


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
    axes.legend()
    return figure


def new_figure(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
