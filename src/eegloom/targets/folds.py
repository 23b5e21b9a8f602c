"""Folds of cross-validation that never part a group, such as a person."""

from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array

MAX_FOLDS = 4


class Fold(NamedTuple):
    """One fold of cross-validation, as the positions of its windows."""

    fitted: Array
    scored: Array
    enrolled: Array
    """The windows whose mean vectors stand for their labels, if scores are cosines."""


def hold_out_groups(groups: Array, labels: Array, groups_per_fold: int = 1) -> list[Array]:
    """Return a (window,) mask of the held-out windows of each fold, or none if groups are too few.

    Groups are dealt in the order of their first label, so a label that belongs to a group, such
    as a diagnosis, is spread evenly. Each fold holds out at least `groups_per_fold`.
    """
    _, first_windows, group_ids = np.unique(groups, return_index=True, return_inverse=True)
    count = min(MAX_FOLDS, len(first_windows) // groups_per_fold)
    if count < 2:
        return []
    turns = np.argsort(np.argsort(labels[first_windows], kind="stable"))
    return [turns[group_ids] % count == fold for fold in range(count)]
