"""Recognising people: a window is scored by its cosine with each enrolled person."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.corpus.store import Corpus
from eegloom.metrics import Comparisons
from eegloom.recordings.manifest import column_names
from eegloom.targets.base import Target, WindowVectors
from eegloom.targets.decision import Decision
from eegloom.targets.enrolment import Enrolment, plan_enrolment
from eegloom.targets.folds import Fold, hold_out_groups
from eegloom.targets.outcome import LabelScores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEMPERATURE = 0.1
_MAX_RANKED = 2000  # MAP@R ranks this many enrolled windows for each query.
_RESAMPLED_SCORES = 200_000
_FEWEST_RESAMPLED_PEOPLE = 8


@dataclass(frozen=True)
class IdentityTarget(Target):
    """Unseen people enrol themselves. Where sessions are held out, training enrols them."""

    validation_metrics = ("equal_error_rate", "auroc", "false_rejects_at_1_percent", "top1")
    readout = "cosine"
    mirror_is_a_new_label = True

    @property
    def headline(self) -> str:
        return "equal_error_rate"

    def encode(self, windows: Corpus, training: Corpus, validation: Corpus) -> Array:
        people = np.union1d(training.labels(self.label), validation.labels(self.label))
        return np.searchsorted(people, windows.labels(self.label))

    def split_training(self, training: Corpus) -> list[Fold]:
        """Hold out people, at least two at a time so that there is an impostor."""
        if not self._people_are_unseen(training):
            return []  # Everyone is in validation, which is then evidence enough.
        people = training.labels(self.label)
        enrolment = plan_enrolment(training, people, self.enrol_by)
        masks = [
            (~held_out, held_out & enrolment.queries, held_out & enrolment.enrolled)
            for held_out in hold_out_groups(people, people, groups_per_fold=2)
        ]
        return [Fold(*map(np.flatnonzero, fold)) for fold in masks]

    def folds(self, training: Corpus, validation: Corpus) -> list[Fold]:
        *inner, last = super().folds(training, validation)
        if self._people_are_unseen(validation):
            enrolment = self.enrol(validation)
            held_out = last.scored
            last = Fold(last.fitted, held_out[enrolment.queries], held_out[enrolment.enrolled])
        return [*inner, last]

    def compare(self, scored: WindowVectors, training: WindowVectors) -> Comparisons:
        return self._compare_sides(*self._find_sides(scored, training))

    def score_validation(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> tuple[dict[str, float], Array]:
        comparisons = self.compare(scored, training)
        if not self._people_are_unseen(scored.windows):
            return measure_recognition(comparisons), _cross_entropy(comparisons)
        # The windows that enrol get their loss with the two sides swapped.
        enrolled = self.enrol(scored.windows).enrolled
        losses = np.zeros(len(enrolled))
        for side in (enrolled, ~enrolled):
            sides = scored.subset(~side), scored.subset(side)
            losses[~side] = _cross_entropy(self._compare_sides(*sides))
        return measure_recognition(comparisons), losses

    def score_test(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> "Recognition":
        queries, enrolled = self._find_sides(scored, training)
        true, people = queries.windows.labels(self.label), enrolled.windows.labels(self.label)
        ranked = slice(None, None, math.ceil(len(people) / _MAX_RANKED))
        precisions = metrics.precisions_at_r(
            queries.vectors, true, enrolled.vectors[ranked], people[ranked]
        )
        cosines = self._compare_sides(queries, enrolled).scores
        return Recognition(
            queries.windows, np.unique(people), true, cosines, precisions, decision.threshold
        )

    def columns(self) -> dict[str, str]:
        return super().columns() | {"embedder.enrol_by": self.enrol_by}

    def reference_windows(self, training: Corpus, scored: Corpus) -> Corpus:
        return training.subset(np.arange(0)) if self._people_are_unseen(scored) else training

    def describe(self, test: Corpus) -> dict[str, Any]:
        if not self._people_are_unseen(test):
            return {"sessions_may_be_shared": test.held_out == "recording"}
        enrolment = self.enrol(test)
        return {
            "people_with_one_session": enrolment.people_with_one_session,
            "people_with_one_recording": enrolment.people_with_one_recording,
        }

    def enrol(self, windows: Corpus) -> Enrolment:
        """Plan the enrolment of a split's people, or say why they cannot be scored."""
        known = column_names(entry.row for entry in windows.entries) - {self.label}
        if self.enrol_by not in known:
            raise EegloomError(
                f"embedder.enrol_by is '{self.enrol_by}', but no recording in "
                f"{windows.folder.name} has a value in such a column. "
                f"{suggest_spelling(self.enrol_by, known)}"
            )
        enrolment = plan_enrolment(windows, windows.labels(self.label), self.enrol_by)
        if not enrolment.queries.any():
            raise EegloomError(
                f"Each person in {windows.folder.name} has one window, which leaves none to "
                "recognise them by. Add recordings, or lower preprocess.window_s."
            )
        return enrolment

    def _people_are_unseen(self, windows: Corpus) -> bool:
        return windows.held_out == self.label

    def _find_sides(
        self, scored: WindowVectors, training: WindowVectors
    ) -> tuple[WindowVectors, WindowVectors]:
        """Return the queries, and the windows that are enrolled."""
        windows = scored.windows
        if self._people_are_unseen(windows):
            enrolment = self.enrol(windows)
            return scored.subset(enrolment.queries), scored.subset(enrolment.enrolled)
        if not np.isin(windows.labels(self.label), training.windows.labels(self.label)).any():
            raise EegloomError(
                f"With split.by '{windows.held_out}', people are enrolled from training, but "
                f"nobody in {windows.folder.name} is there. Set split.by to {self.label}, and "
                "state each person's split in recordings.csv."
            )
        return scored, training


@dataclass(frozen=True)
class Recognition(LabelScores):
    """The scores of some queries, which are its windows, against the enrolled people."""

    people: Array
    """The enrolled people."""
    true: Array
    """Whose each query is."""
    cosines: Array
    """The (query, person) scores."""
    precisions: Array
    """Each query's share of MAP@R."""
    threshold: float

    @cached_property
    def comparisons(self) -> Comparisons:
        return Comparisons(self.cosines, self.true[:, None] == self.people)

    def measure(self, weights: Array) -> dict[str, float]:
        return self._measure_against(self.comparisons, np.arange(len(self.people)), weights)

    def measure_resample(self, weights: Array) -> dict[str, float]:
        """Among many people, keep every query and its own person, but only some impostors."""
        return self._measure_against(*self._sampled_comparisons, weights)

    def measure_chance(self, weights: Array) -> dict[str, float]:
        return {"equal_error_rate": 0.5}

    def subset(self, which: Array) -> Self:
        return replace(
            self,
            windows=self.windows.subset(which),
            true=self.true[which],
            cosines=self.cosines[which],
            precisions=self.precisions[which],
        )

    def group(self, which: Array) -> Self:
        """In a group of several people, only they are each other's impostors."""
        group = self.subset(which)
        present = np.isin(self.people, group.true)
        if present.sum() < 2:
            return group
        return replace(group, people=self.people[present], cosines=group.cosines[:, present])

    def answers(self) -> dict[str, Array]:
        predicted = self.people[self.cosines.argmax(1)]
        return {"true": self.true, "predicted": predicted, "cosine": self.cosines.max(1)}

    def draw_scores(self) -> "Figure":
        from eegloom.plots import add_legend, new_figure  # Matplotlib is slow to import.

        figure, axes = new_figure(
            "Scores of test windows", "Cosine with an enrolled person", "Density"
        )
        genuine, limits = self.comparisons.genuine, (self.cosines.min(), self.cosines.max())
        for name, which in (("The same person", genuine), ("Another person", ~genuine)):
            if which.any():
                axes.hist(
                    self.cosines[which], 50, range=limits, density=True, alpha=0.6, label=name
                )
        axes.axvline(self.threshold, color="black", linestyle="--", label="Validated threshold")
        add_legend(axes)
        return figure

    @cached_property
    def _own_people(self) -> Array:
        """Each query's position in `people`, or -1 if its person is not enrolled."""
        genuine = self.comparisons.genuine
        return np.where(genuine.any(1), genuine.argmax(1), -1)

    @cached_property
    def _hits(self) -> Array:
        return metrics.top1_hits(self.comparisons)

    @cached_property
    def _sampled_comparisons(self) -> tuple[Comparisons, Array]:
        """Return some of each query's comparisons, and the (query, comparison) enrolled people."""
        queries, people = self.cosines.shape
        count = max(_FEWEST_RESAMPLED_PEOPLE, _RESAMPLED_SCORES // max(queries, 1))
        if people <= count:
            return self.comparisons, np.arange(people)
        steps = np.random.default_rng(0).integers(1, people, (queries, count))
        steps[:, 0] = 0
        enrolled, rows = (self._own_people[:, None] + steps) % people, np.arange(queries)[:, None]
        genuine = self.comparisons.genuine[rows, enrolled]
        return Comparisons(self.cosines[rows, enrolled], genuine), enrolled

    def _measure_against(
        self, comparisons: Comparisons, enrolled: Array, weights: Array
    ) -> dict[str, float]:
        """Count an impostor comparison as often as its query times its `enrolled` person."""
        own = self._own_people
        person_weights = np.where(np.isin(np.arange(len(self.people)), own), 0.0, 1.0)
        np.maximum.at(person_weights, own[own >= 0], weights[own >= 0])
        accepted, genuine = comparisons.scores >= self.threshold, comparisons.genuine
        counts = weights[:, None] * np.where(genuine, 1, person_weights[enrolled])
        return _measure_curve(metrics.error_curve(comparisons, counts)) | {
            "top1": metrics.weighted_mean(self._hits, weights),
            "map_at_r": metrics.weighted_mean(self.precisions, weights),
            "false_accepts": metrics.weighted_mean(accepted, counts * ~genuine),
            "false_rejects": metrics.weighted_mean(~accepted, counts * genuine),
        }


def measure_recognition(comparisons: Comparisons) -> dict[str, float]:
    """Compute the metrics of recognition that validation reports."""
    top1 = float(metrics.top1_hits(comparisons).mean())
    return _measure_curve(metrics.error_curve(comparisons)) | {"top1": top1}


def _measure_curve(curve: metrics.ErrorCurve) -> dict[str, float]:
    return {
        "equal_error_rate": metrics.equal_error_rate(curve),
        "auroc": metrics.auroc(curve),
        "false_rejects_at_1_percent": metrics.false_rejects_at(curve, 0.01),
    }


def _cross_entropy(comparisons: Comparisons) -> Array:
    """Return each query's loss. A person whom nobody enrolled counts as a cosine of 0."""
    scores, genuine = comparisons.scores, comparisons.genuine
    genuine_score = (scores * genuine).sum(1, keepdims=True)
    impostors = np.where(genuine, 0, np.exp((scores - genuine_score) / _TEMPERATURE))
    return np.asarray(np.log1p(impostors.sum(1)))
