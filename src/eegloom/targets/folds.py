"""Folds of cross-validation that never divide a group, such as a person."""

from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.splitting.kfold import stratified_group_kfold
from eegloom.corpus.store import Corpus
from eegloom.recordings.listing.spellings import plain_spelling

MAX_FOLDS = 4

_FEWEST_TRIALS = 4


class Fold(NamedTuple):
    """One fold of cross-validation, as the positions of its windows."""

    fitted: Array
    scored: Array
    enrolled: Array
    """The windows whose mean vectors stand for their labels, if scores are cosines."""


def group_namesakes(windows: Corpus) -> Array:
    """Return each window's subject, with one name for namesakes and other spellings."""
    names: dict[str, str] = {}
    return windows.per_window(
        lambda entry: names.setdefault(
            plain_spelling(entry.row.subject), entry.row.label("subject")
        )
    )


def is_constant_within(groups: Array, values: Array) -> bool:
    """Return whether all windows of each group have one value."""
    return len(set(zip(groups, values, strict=True))) == len(set(groups))


def hold_out_groups(groups: Array, labels: Array, groups_per_fold: int = 1) -> list[Array]:
    """Return a (window,) mask of the held-out windows of each fold, or none if groups are too few.

    A label that belongs to a group, such as a diagnosis, is spread evenly.
    Each fold holds out at least `groups_per_fold`.
    """
    count = min(MAX_FOLDS, len(np.unique(groups)) // groups_per_fold)
    return stratified_group_kfold(groups, labels, count) if count > 1 else []


def choose_validation(
    labels: Array, groups: Array | None, *, are_classes: bool
) -> tuple[Array, Array]:
    """Return each trial's group, and a mask of about a fifth of the groups, for validation.

    With one group or none, each class's consecutive blocks of trials serve as the groups.
    """
    strata = labels if are_classes else np.zeros(len(labels))
    names, counts = np.unique(strata, return_counts=True)
    if counts.min() < _FEWEST_TRIALS:
        whose = f"The class {names[counts.argmin()]}" if are_classes else "y"
        raise EegloomError(
            f"{whose} has {counts.min()} trials, but needs at least {_FEWEST_TRIALS}."
        )
    if groups is None or len(np.unique(groups)) == 1:
        groups, blocks = np.zeros(len(labels), int), min(MAX_FOLDS + 1, counts.min() // 2)
        for name, count in zip(names, counts, strict=True):
            groups[strata == name] = np.arange(count) * blocks // count
    needed_in_training = len(names) if are_classes else 2
    for count in range(MAX_FOLDS + 1, 1, -1):
        for held_out in stratified_group_kfold(groups, strata, count):
            if len(set(labels[held_out])) > 1 and len(set(labels[~held_out])) >= needed_in_training:
                return groups, held_out
    raise EegloomError(
        "No groups can be held out so that both they and the rest have trials to tell apart. "
        "Each class needs two groups or more, and values must vary."
    )
