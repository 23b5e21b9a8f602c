"""The map of the test windows' vectors."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from eegloom.plots import escape_math, new_figure
from eegloom.targets.base import WindowVectors

_MAP_WINDOWS = 600
_MAX_NAMED_LABELS = 12


def draw_map(test: WindowVectors, label: str, *, is_value: bool) -> Figure:
    """Draw a sample of the vectors in two dimensions by t-SNE, coloured by their label."""
    count = len(test.windows)
    sample = test.subset(np.arange(0, count, math.ceil(count / _MAP_WINDOWS)))
    distances = (1 - sample.vectors @ sample.vectors.T).clip(min=0)
    perplexity = min(30, (len(distances) - 1) / 3)
    tsne = TSNE(
        perplexity=perplexity, metric="precomputed", init="random", max_iter=500, random_state=0
    )
    points = tsne.fit_transform(distances)

    figure, axes = new_figure(f"Test windows by {escape_math(label)} (t-SNE)", "", "")
    axes.set(xticks=[], yticks=[])
    if is_value:
        figure.colorbar(
            axes.scatter(points[:, 0], points[:, 1], s=8, c=sample.windows.values(label))
        )
        return figure
    names, ids = np.unique(sample.windows.labels(label), return_inverse=True)
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    # Unshuffled, the last label would hide the others where they overlap.
    order = np.random.default_rng(0).permutation(len(points))
    axes.scatter(points[order, 0], points[order, 1], s=8, c=palette(ids[order] % palette.N))
    if len(names) <= _MAX_NAMED_LABELS:
        for number, name in enumerate(names):
            axes.scatter([], [], s=8, color=palette(number), label=escape_math(name))
        axes.legend(fontsize="x-small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure
