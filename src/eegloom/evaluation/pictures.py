"""Pictures of the final validation."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.manifold import TSNE

from eegloom.embedder.scoring import Embedded
from eegloom.evaluation.outcomes import Classification, Outcome, Recognition
from eegloom.evaluation.wording import SYSTEMS
from eegloom.metrics import Trials, equal_error_rate, error_curve
from eegloom.plots import escape_math, new_figure

_MAP_WINDOWS = 600
_NAMED_LABELS = 12
_CURVE_POINTS = 5000


def of(outcomes: Mapping[str, Outcome]) -> dict[str, Figure]:
    ours = outcomes["model"]
    scores = _scores(ours) if isinstance(ours, Recognition) else _confusion(ours)
    return {"test": _error_curves(outcomes), "scores": scores}


def embedding_map(test: Embedded, label: str) -> Figure:
    some = test.subset(np.arange(0, len(test.corpus), -(-len(test.corpus) // _MAP_WINDOWS)))
    distances = (1 - some.vectors @ some.vectors.T).clip(min=0)
    perplexity = min(30, (len(distances) - 1) / 3)
    tsne = TSNE(
        perplexity=perplexity, metric="precomputed", init="random", max_iter=500, random_state=0
    )
    points = tsne.fit_transform(distances)
    names, numbers = np.unique(some.corpus.labels(label), return_inverse=True)
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    figure, axes = new_figure(f"Test windows by {escape_math(label)} (t-SNE)", "", "")
    # Shuffled, or the last label would hide the others where they overlap.
    order = np.random.default_rng(0).permutation(len(points))
    axes.scatter(points[order, 0], points[order, 1], s=8, c=palette(numbers[order] % 20))
    if len(names) <= _NAMED_LABELS:
        for number, name in enumerate(names):
            axes.scatter([], [], s=8, color=palette(number), label=escape_math(name))
        axes.legend(fontsize="x-small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set(xticks=[], yticks=[])
    return figure


def _error_curves(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, axes = new_figure("Errors on the test split", "False accepts", "False rejects")
    worst = 0.0
    for name, outcome in outcomes.items():
        curve = error_curve(_trials(outcome))
        worst = max(worst, np.nan_to_num(equal_error_rate(curve)))
        thinned = (rates[:: -(-len(rates) // _CURVE_POINTS)] for rates in curve)
        axes.plot(*thinned, label=SYSTEMS[name], linewidth=2.5 if name == "model" else 1.2)
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":", label="Equal errors")
    limit = min(1, max(0.1, 3 * worst))
    axes.set(xlim=(0, limit), ylim=(0, limit))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(fontsize="small", loc="upper right")
    return figure


def _trials(outcome: Outcome) -> Trials:
    """Classes are each set against the rest."""
    if isinstance(outcome, Recognition):
        return outcome.trials
    return Trials(outcome.probabilities, outcome.true[:, None] == np.arange(len(outcome.classes)))


def _scores(outcome: Recognition) -> Figure:
    figure, axes = new_figure("Scores of test windows", "Cosine with an enrolled person", "Density")
    scores, genuine = outcome.trials.scores, outcome.trials.genuine
    for name, own in (("The same person", scores[genuine]), ("Another person", scores[~genuine])):
        if len(own):
            axes.hist(
                own, 50, range=(scores.min(), scores.max()), density=True, alpha=0.6, label=name
            )
    if outcome.threshold is not None:
        axes.axvline(outcome.threshold, color="black", linestyle="--", label="Validated threshold")
    axes.legend(fontsize="small")
    return figure


def _confusion(outcome: Classification) -> Figure:
    figure, axes = new_figure("Test windows by class", "Predicted", "True")
    shares = (counts := outcome.confusion()) / counts.sum(1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(names := list(map(escape_math, outcome.classes))) <= _NAMED_LABELS:
        axes.set_xticks(range(len(names)), names, rotation=45 * (len(names) > 3))
        axes.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    return figure
