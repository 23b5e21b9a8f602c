"""What classes and a value share: the label is predicted outright, with no gallery."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.targets.base import Effort, Target, belongs_to
from eegloom.targets.folds import (
    MAX_FOLDS,
    Fold,
    group_namesakes,
    hold_out_groups,
    is_constant_within,
)


@dataclass(frozen=True)
class PredictedTarget(Target):
    """Every training and validation window is scored in one fold, and all are then fitted on."""

    best_by = "held_out_loss"
    trunks = ("canonical", "filter_bank", "band_power")
    trains_on_labels = True
    relies_on_threshold = False
    has_controls = True
    explanations: ClassVar[tuple[str, ...]] = ("averages", "dependence")
    command = "predict"

    def choose_trunks(self, effort: Effort, *, time_locked: bool) -> list[str]:
        names = [*self.trunks, "waveform"] if time_locked else [*self.trunks]
        if effort != "quick":
            names += ["amplitude", "covariance", "csp", "partial_correlation"]
            names += ["evoked", "narrow_band"] if time_locked else ["dynamics"]
        return [*names, "compact"] if effort == "best" else names

    def groups(self, windows: Corpus) -> Array:
        if windows.held_out == "subject":
            return group_namesakes(windows)
        return windows.labels(windows.held_out)

    def split_training(self, training: Corpus) -> list[Fold]:
        """Hold out groups as the study's split does or, if training has one group, its segments.

        If each person has one label, no person is divided between folds.
        """
        groups, people = self.groups(training), group_namesakes(training)
        is_one_group = len(set(groups)) == 1
        divides_people = not is_constant_within(people, groups)
        if (is_one_group or divides_people) and belongs_to(training, self.label, "subject"):
            groups = people
        elif is_one_group:
            groups = np.arange(len(groups)) * MAX_FOLDS // len(groups)
        folds = [
            Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out), np.flatnonzero(~held_out))
            for held_out in hold_out_groups(groups, self.strata(training))
        ]
        return [fold for fold in folds if self._can_fit(training, fold.fitted)]

    def folds(self, training: Corpus, validation: Corpus) -> list[Fold]:
        """The folds within training are fitted on the validation windows too."""
        *inner, last = super().folds(training, validation)
        last = last._replace(scored=last.scored[self._can_score(training, validation)])
        return [*(f._replace(fitted=np.append(f.fitted, last.scored)) for f in inner), last]

    def _can_fit(self, training: Corpus, fitted: Array) -> bool:
        return len(fitted) > 1

    def _can_score(self, training: Corpus, validation: Corpus) -> Array:
        """Return a mask of the validation windows that a fit on training can answer for."""
        return np.ones(len(validation), bool)
