"""Recognising people: a window is scored by its cosine with each enrolled person."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eegloom import metrics
from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.corpus.store import Corpus
from eegloom.metrics import Comparisons
from eegloom.recordings.listing.manifest import column_names
from eegloom.targets.base import Target, WindowVectors
from eegloom.targets.decision import Decision
from eegloom.targets.folds import Fold, group_namesakes, hold_out_groups
from eegloom.targets.identity.enrolment import Enrolment, plan_enrolment
from eegloom.targets.identity.impostors import measure_impostors
from eegloom.targets.identity.mean_of_folds import MeanOfFolds
from eegloom.targets.identity.recognition import Recognition, measure_curve, recognise

_TEMPERATURE = 0.1
_NETWORK_OUTPUTS = 64
_FEWEST_SAMPLED_PEOPLE, _MOST_SAMPLED_PEOPLE = 16, 128
_WINDOWS_PER_SAMPLED_PERSON = 8
_REFERENCE_WINDOWS = 4000
_FEWEST_REFERENCE_WINDOWS_EACH = 16


@dataclass(frozen=True)
class IdentityTarget(Target):
    """Unseen people enrol themselves. Where sessions are held out, training enrols them."""

    validation_metrics = ("equal_error_rate", "auroc", "false_rejects_at_1_percent", "top1")
    headline = "equal_error_rate"
    readout = "cosine"
    trunks = ("time", "spectrum", "tokenizer")
    mirror_is_a_new_label = True
    pool = staticmethod(MeanOfFolds.pool)

    def encode(self, windows: Corpus, training: Corpus, validation: Corpus) -> Array:
        names, numbers = windows.numbered(self.label)
        known = np.union1d(training.distinct(self.label), validation.distinct(self.label))
        return np.asarray(np.searchsorted(np.union1d(known, names), names)[numbers])

    def split_training(self, training: Corpus) -> list[Fold]:
        """Hold out people, at least two at a time so that there is an impostor."""
        if not self._people_are_unseen(training):
            return []  # Everyone is in validation, which is then evidence enough.
        people = group_namesakes(training) if self.label == "subject" else self.strata(training)
        enrolment = plan_enrolment(training, self.label, self.enrol_by)
        masks = [
            (~held_out, held_out & enrolment.queries, held_out & enrolment.enrolled)
            for held_out in hold_out_groups(people, np.zeros(len(people)), groups_per_fold=2)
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
        return super().compare(*self._find_sides(scored, training))

    def fit_decision(self, training: WindowVectors, validation: WindowVectors) -> Decision:
        deviation = measure_impostors(self.compare(validation, training))
        return replace(super().fit_decision(training, validation), impostor_deviation=deviation)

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
            of_side = super().compare(scored.subset(~side), scored.subset(side))
            losses[~side] = _cross_entropy(of_side)
        return measure_recognition(comparisons), losses

    def score_test(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> Recognition:
        return recognise(*self._find_sides(scored, training), self.label, decision.threshold)

    def count_network_outputs(self, training: Corpus) -> int:
        return _NETWORK_OUTPUTS

    def limit_labels(self, windows: Corpus, count: int, beside: Corpus | None = None) -> Corpus:
        """Each person needs windows to enrol and to query, and one split may enrol another."""
        people = max(count // _WINDOWS_PER_SAMPLED_PERSON, _FEWEST_SAMPLED_PEOPLE)
        others = None if beside is None else beside.distinct(self.label)
        return windows.at_most_labels(self.label, min(people, _MOST_SAMPLED_PEOPLE), others)

    def columns(self) -> dict[str, str]:
        return super().columns() | {"embedder.enrol_by": self.enrol_by}

    def reference_windows(self, training: Corpus, scored: Corpus) -> Corpus:
        if self._people_are_unseen(scored):
            return training.subset(np.arange(0))
        needed = _FEWEST_REFERENCE_WINDOWS_EACH * len(training.distinct(self.label))
        return training.at_most(max(_REFERENCE_WINDOWS, needed), keeping=self.label)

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
        enrolment = plan_enrolment(windows, self.label, self.enrol_by)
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
        if not np.isin(windows.distinct(self.label), training.windows.distinct(self.label)).any():
            raise EegloomError(
                f"With split.by '{windows.held_out}', people are enrolled from training, but "
                f"nobody in {windows.folder.name} is there. Set split.by to {self.label}, and "
                "state each person's split in recordings.csv."
            )
        return scored, training


def measure_recognition(comparisons: Comparisons) -> dict[str, float]:
    """Compute the metrics of recognition that validation reports."""
    top1 = float(metrics.top1_hits(comparisons).mean())
    return measure_curve(metrics.error_curve(comparisons)) | {"top1": top1}


def _cross_entropy(comparisons: Comparisons) -> Array:
    """Return each query's loss. A person whom nobody enrolled counts as a cosine of 0."""
    scores, genuine = comparisons.scores, comparisons.genuine
    genuine_score = (scores * genuine).sum(1, keepdims=True)
    impostors = np.where(genuine, 0, np.exp((scores - genuine_score) / _TEMPERATURE))
    return np.asarray(np.log1p(impostors.sum(1)))
