"""When the classes differ: decoding at each time, and from each time to each other.

King and Dehaene (2014), Trends in Cognitive Sciences 18:203. The test of clusters is that of Maris
and Oostenveld (2007), Journal of Neuroscience Methods 164:177.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from eegloom.core.arrays import Array, apply_to_batches, as_table, positions_by_number
from eegloom.core.errors import EegloomError
from eegloom.corpus.store import EVENT
from eegloom.evaluation.analyses.analysed_fold import AnalysedFold
from eegloom.evaluation.results import Cluster, OverTime, is_significant
from eegloom.evaluation.statistics.chance import FOLDS_INFLATION, inflate
from eegloom.evaluation.statistics.pooling import PooledWindows
from eegloom.evaluation.statistics.units import find_units

_MOST_TIMES = 50
_SIGN_FLIPS = 2000


class ScoredGroup(NamedTuple):
    """One person's test trials in one fold, or those of one of their sessions or recordings."""

    subject: str
    held_out: str
    time_s: Array
    auroc: Array
    """By the time of training, and then by that of testing."""


def decode_over_time(fold: AnalysedFold, held_out: str) -> Iterator[ScoredGroup]:
    """Fit shrinkage LDA on all channels at each time, and score each group that has two classes."""
    from mne.decoding import GeneralizingEstimator

    config = fold.embedder.config
    signal, parts = config.signal, (fold.training, fold.test)
    bins = np.array_split(np.arange(signal.samples), min(_MOST_TIMES, signal.samples))
    time_s = config.preprocess.event_offset_s + np.array([*map(np.mean, bins)]) / signal.rate_hz

    def downsample(signals: Array) -> Array:
        """Nothing is detrended, since that would carry a response into the other times."""
        return np.stack([signals[..., samples].mean(2) for samples in bins], axis=2)

    training, test = (
        apply_to_batches(downsample, p.batches(signal.channels), len(p)) for p in parts
    )
    scale = 3 * np.median(np.abs(training), axis=(0, 2), keepdims=True) + 1e-9
    training, test = np.arcsinh(training / scale), np.arcsinh(test / scale)  # It damps artefacts.
    classes, numbers = fold.training.numbered(EVENT)
    lda = LinearDiscriminantAnalysis("lsqr", "auto", priors=np.ones(len(classes)) / len(classes))
    decoder = GeneralizingEstimator(lda, verbose="error").fit(training, numbers)
    labels, people, values = (fold.test.labels(column) for column in (EVENT, "subject", held_out))
    groups = np.unique(np.column_stack([people, values]), axis=0, return_inverse=True)[1]
    for rows in positions_by_number(groups):
        is_class = labels[rows, None] == classes
        if len(present := np.flatnonzero(is_class.any(0))) > 1:
            ranks = stats.rankdata(decoder.predict_proba(test[rows]), axis=0)
            by_class = [_auroc(ranks[..., number], is_class[:, number]) for number in present]
            yield ScoredGroup(people[rows[0]], values[rows[0]], time_s, np.mean(by_class, axis=0))


def combine_over_time(groups: Sequence[ScoredGroup], held_out: str) -> OverTime:
    """Average the groups of each independent unit, and test clusters of times over the units."""
    people, values = [group.subject for group in groups], [group.held_out for group in groups]
    if len({*people}) < 2 and len({*values}) < 2:
        raise EegloomError("--over-time takes two people, sessions or recordings with two classes.")
    columns = {"recording": values, held_out: values, "subject": people}
    table = as_table({name: np.array(cells) for name, cells in columns.items()})
    units = find_units(PooledWindows(table, held_out))
    by_unit = np.array([np.mean([groups[n].auroc for n in rows], 0) for rows in units.positions])
    scores, time_s = by_unit.diagonal(axis1=1, axis2=2), groups[0].time_s
    return OverTime(
        time_s=time_s.tolist(),
        scores=scores.mean(0).tolist(),
        margins=(stats.t.isf(0.025, units.total - 1) * stats.sem(scores)).tolist(),
        generalisation=by_unit.mean(0).round(4).tolist(),
        unit=units.name,
        units=units.total,
        clusters=find_clusters(scores - 0.5, time_s),
    )


def find_clusters(leads: Array, time_s: Array) -> list[Cluster]:
    """Test (unit, time) leads over chance by flipping each unit's sign, one-sided."""
    from mne.stats import permutation_cluster_1samp_test, ttest_1samp_no_p

    threshold = stats.t.isf(0.05, len(leads) - 1)
    statistic = partial(ttest_1samp_no_p, sigma=1e-9, method="absolute")  # All may score alike.
    _, clusters, p_values, _ = permutation_cluster_1samp_test(
        leads, threshold, _SIGN_FLIPS, tail=1, stat_fun=statistic, rng=0, verbose="error"
    )
    return [
        Cluster(
            span_s=(time_s[times].min(), time_s[times].max()), p_value=inflate(p, FOLDS_INFLATION)
        )
        for times, p in zip(clusters, p_values, strict=True)
    ]


def draw_over_time(course: OverTime) -> Figure:
    figure = Figure(figsize=(11, 4), layout="constrained")
    curve, matrix = figure.subplots(1, 2, width_ratios=[3, 2])
    time_s, scores, margins = map(np.array, (course.time_s, course.scores, course.margins))
    curve.plot(time_s, scores, label="AUROC")
    curve.fill_between(time_s, scores - margins, scores + margins, alpha=0.2, label="_95%")
    curve.axhline(0.5, color="grey", linestyle=":")
    for cluster in course.clusters:
        if is_significant(cluster.p_value):
            level = [(scores - margins).min()] * 2
            curve.plot(cluster.span_s, level, "|-", color="C1", linewidth=3, label="_cluster")
    title = f"Mean of {course.units} {course.unit}, with significant clusters"
    curve.set(title=title, xlabel="Seconds after the event", ylabel="AUROC")
    curve.spines[["top", "right"]].set_visible(False)
    half_step, reach = (
        np.diff(time_s).mean() / 2,
        np.abs(np.array(course.generalisation) - 0.5).max(),
    )
    edges = time_s[0] - half_step, time_s[-1] + half_step
    limits = {"vmin": 0.5 - reach, "vmax": 0.5 + reach, "extent": edges * 2}
    image = matrix.imshow(course.generalisation, "RdBu_r", origin="lower", **limits)
    matrix.set(title="Temporal generalisation", xlabel="Tested at (s)", ylabel="Trained at (s)")
    figure.colorbar(image, label="AUROC")
    return figure


def _auroc(ranks: Array, is_class: Array) -> Array:
    """Mann and Whitney's U, as a share of the pairs, from (trial, ...) ranks."""
    return np.asarray((ranks[is_class].mean(0) - (is_class.sum() + 1) / 2) / (~is_class).sum())
