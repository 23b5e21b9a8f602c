"""The figures of the final validation that all kinds of target share."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.manifold import TSNE

from eegloom.evaluation.wording import SYSTEMS
from eegloom.metrics import equal_error_rate, error_curve
from eegloom.plots import escape_math, new_figure
from eegloom.targets.base import Outcome, WindowVectors

_MAP_WINDOWS = 600
_MAX_NAMED_LABELS = 12
_CURVE_POINTS = 5000


def draw_map(test: WindowVectors, label: str) -> Figure:
    """Draw a sample of the vectors in two dimensions by t-SNE, coloured by their label."""
    count = len(test.windows)
    sample = test.subset(np.arange(0, count, math.ceil(count / _MAP_WINDOWS)))
    distances = (1 - sample.vectors @ sample.vectors.T).clip(min=0)
    perplexity = min(30, (len(distances) - 1) / 3)
    tsne = TSNE(
        perplexity=perplexity, metric="precomputed", init="random", max_iter=500, random_state=0
    )
    points = tsne.fit_transform(distances)

    names, ids = np.unique(sample.windows.labels(label), return_inverse=True)
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    figure, axes = new_figure(f"Test windows by {escape_math(label)} (t-SNE)", "", "")
    # Unshuffled, the last label would hide the others where they overlap.
    order = np.random.default_rng(0).permutation(len(points))
    axes.scatter(points[order, 0], points[order, 1], s=8, c=palette(ids[order] % palette.N))
    if len(names) <= _MAX_NAMED_LABELS:
        for number, name in enumerate(names):
            axes.scatter([], [], s=8, color=palette(number), label=escape_math(name))
        axes.legend(fontsize="x-small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set(xticks=[], yticks=[])
    return figure


def draw_error_curves(outcomes: Mapping[str, Outcome]) -> Figure:
    """Draw each system's false rejects against its false accepts."""
    figure, axes = new_figure("Errors on the test split", "False accepts", "False rejects")
    worst_error = 0.0
    for name, outcome in outcomes.items():
        curve = error_curve(outcome.comparisons)
        worst_error = max(worst_error, np.nan_to_num(equal_error_rate(curve)))
        step = math.ceil(len(curve.false_accepts) / _CURVE_POINTS)
        axes.plot(
            curve.false_accepts[::step],
            curve.false_rejects[::step],
            label=SYSTEMS[name],
            linewidth=2.5 if name == "model" else 1.2,
        )
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label="Equal errors")
    limit = min(1, max(0.1, 3 * worst_error))
    axes.set(xlim=(0, limit), ylim=(0, limit))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(fontsize="small", loc="upper right")
    return figure
