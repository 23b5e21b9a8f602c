"""A permutation test of a whole cross-validation, as in Ojala and Garriga (2010), JMLR 11:1833.

The model is too slow to fit a thousand times. Ridge regression on features that know no label is
linear in the labels, so each fold is solved once, and a permutation costs one product of matrices.
The statistic is the best trunk's score, for the true labels as for the shuffled ones.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.special import softmax

from eegloom.core.arrays import Array, as_table, positions_by_number
from eegloom.core.console import progress
from eegloom.corpus.store import EVENT, Corpus
from eegloom.embedder.readouts.head import squash_outliers
from eegloom.evaluation.analyses.analysed_fold import AnalysedFold
from eegloom.evaluation.results import PermutationTest, PermutedScore
from eegloom.evaluation.statistics.pooling import PooledWindows
from eegloom.metrics import METRICS
from eegloom.plots import add_legend
from eegloom.targets.classes.classification import Classification
from eegloom.targets.folds import is_constant_within
from eegloom.targets.outcome import Outcome
from eegloom.targets.value import Regression, Regressor

_LEVELS = {
    "subject": "people",
    "recording": "each person's recordings",
    "event": "each recording's trials",
}


class SolvedFold(NamedTuple):
    training: Array
    """The `subject`, `recording`, `event` and `label` of each training window."""
    test: Array
    smoother: Array
    """The (trunk, test window, training window) weights that turn labels into answers."""

    @classmethod
    def solve(cls, fold: AnalysedFold) -> Self:
        trunks, target = fold.embedder.trunks, fold.embedder.config.target
        batches = [b for part in fold[1:] for b in part.batches(trunks.signal.channels)]
        with torch.no_grad():
            features = [trunks.forward(torch.from_numpy(batch)) for batch in batches]
        joined = (torch.cat([batch[name] for batch in features]) for name in trunks)
        smoother = np.stack([find_smoother(values, len(fold.training)) for values in joined])
        is_value = fold.embedder.config.target_kind == "value"
        training, test = (_describe(part, target.label, is_value=is_value) for part in fold[1:])
        return cls(training, test, smoother)


def find_smoother(features: torch.Tensor, fitted: int) -> Array:
    """Return the ridge weights from the labels of the first `fitted` windows to the others."""
    squashed = squash_outliers(features).double()
    squashed -= squashed[:fitted].mean(0)
    training, test = squashed[:fitted], squashed[fitted:]
    covariance = training.T @ training
    covariance.diagonal().add_(covariance.diagonal().mean() + 1e-9)
    return np.asarray((torch.linalg.solve(covariance, test.T).T @ training.T).float())


@dataclass(frozen=True)
class _ExchangeableBlocks:
    """The people, recordings or trials that swap labels, and the strata within which they do."""

    level: str
    names: Array
    labels: Array
    strata: list[Array]

    @classmethod
    def find(cls, folds: Sequence[SolvedFold]) -> Self:
        """Labels stay within a test fold where they can, so that the folds remain stratified."""
        windows = {
            column: np.concatenate([part[column] for fold in folds for part in fold[:2]])
            for column in (*_LEVELS, "label")
        }
        levels = list(_LEVELS)
        constant = (n for n in levels if is_constant_within(windows[n], windows["label"]))
        level = next(constant, "event")
        names, firsts = np.unique(windows[level], return_index=True)
        labels, tested_in = windows["label"][firsts], np.full(len(names), -1)
        for number, fold in enumerate(folds):
            tested_in[np.searchsorted(names, fold.test[level])] = number
        owners = np.zeros(len(names), int)
        if level != "subject":
            above = windows[levels[levels.index(level) - 1]][firsts]
            owners = np.unique(above, return_inverse=True)[1]
        by_fold = np.unique(np.column_stack([owners, tested_in]), axis=0, return_inverse=True)[1]
        strata = positions_by_number(by_fold)
        if np.mean([len(set(labels[rows])) > 1 for rows in strata]) < 0.5:
            strata = positions_by_number(owners)
        return cls(level, names, labels, strata)

    def shuffle(self, random: np.random.Generator) -> Array:
        labels = self.labels.copy()
        for rows in self.strata:
            labels[rows] = random.permutation(labels[rows])
        return labels


def permute_labels(
    folds: Sequence[SolvedFold], permutations: int, seed: int = 0
) -> PermutationTest:
    units, random = _ExchangeableBlocks.find(folds), np.random.default_rng(seed)
    numbers = [[np.searchsorted(units.names, p[units.level]) for p in fold[:2]] for fold in folds]
    people = np.unique(
        np.concatenate([fold.test["subject"] for fold in folds]), return_inverse=True
    )
    windows = PooledWindows(as_table({"subject": people[1]}))
    metric = "r2" if units.labels.dtype.kind == "f" else "auroc"

    def score(labels: Array) -> list[float]:
        true = np.concatenate([labels[of_test] for _, of_test in numbers])
        fits = [(fold.smoother, labels[n[0]]) for fold, n in zip(folds, numbers, strict=True)]
        by_trunk = _predict(windows, true, fits, np.unique(labels))
        by_level: list[Sequence[Outcome | None]] = [by_trunk]
        if units.level == "subject":
            by_level.append([outcome.pool_by_person() for outcome in by_trunk])
        return [max(each.metrics[metric] for each in outcomes if each) for outcomes in by_level]

    null = []
    with progress("Permutations", permutations) as advance:
        for _ in range(permutations):
            null.append(score(units.shuffle(random)))
            advance()
    by_window, *by_person = map(_compare, score(units.labels), np.transpose(null))
    return PermutationTest(
        permutations=permutations,
        shuffled=_LEVELS[units.level],
        metric=metric,
        by_window=by_window,
        by_person=by_person[0] if by_person else None,
    )


def draw_permutations(test: PermutationTest) -> Figure:
    levels = {"By window": test.by_window, "By person": test.by_person}
    shown = {title: found for title, found in levels.items() if found}
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    for axes, title in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        counts, edges = np.histogram(shown[title].null, 30)
        axes.bar((edges[1:] + edges[:-1]) / 2, counts, np.diff(edges), label="Shuffled labels")
        axes.plot([shown[title].score] * 2, [0, counts.max()], color="C1", label="True labels")
        axes.set(title=title, xlabel=METRICS[test.metric].title, ylabel="Permutations")
        axes.spines[["top", "right"]].set_visible(False)
    add_legend(axes)
    return figure


def _predict(
    windows: PooledWindows, true: Array, fits: Iterable[tuple[Array, Array]], values: Array
) -> list[Outcome]:
    """Return each trunk's answers, from each fold's smoother and training labels."""
    if true.dtype.kind == "f":
        by_fold = [m @ (y - y.mean()).astype(np.float32) + y.mean() for m, y in fits]
        scale, is_guess = Regressor(true.mean(), true.std()), np.zeros(len(true), bool)
        return [Regression(windows, true, each, scale, is_guess) for each in np.hstack(by_fold)]
    by_fold = []
    for smoother, labels in fits:
        coded = (labels[:, None] == values).astype(np.float32)
        by_fold.append(smoother @ (coded / coded.mean(0).clip(min=1e-6)))  # Classes count alike.
    numbers, by_trunk = np.searchsorted(values, true), softmax(np.hstack(by_fold), axis=2)
    return [Classification(windows, values, numbers, each) for each in by_trunk]


def _compare(score: float, null: Array) -> PermutedScore:
    p_value = (1 + np.sum(null >= score - 1e-9)) / (1 + len(null))
    return PermutedScore(score=score, p_value=p_value, null=null.round(5).tolist())


def _describe(windows: Corpus, label: str, *, is_value: bool) -> Array:
    recordings = windows.labels("recording")
    numbers = windows.table["event_number"] if label == EVENT else windows.table["offset"]
    events = np.char.add(recordings, np.char.add(" ", numbers.astype(str)))
    labels = windows.values(label) if is_value else windows.labels(label)
    people = windows.labels("subject")
    return as_table({"subject": people, "recording": recordings, "event": events, "label": labels})
