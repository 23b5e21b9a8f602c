"""The windows that a readout is fitted on, with their labels and folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting.mirror import mirror_order
from eegloom.embedder.fitting.selection import WindowSelector
from eegloom.targets.base import Target
from eegloom.targets.folds import Fold


class Part(NamedTuple):
    """Some windows, each with its label and the fold that scores it, or -1 if none does."""

    windows: Corpus
    labels: Array
    folds: Array
    channel_order: list[int] | slice = slice(None)


@dataclass(frozen=True)
class ReadoutData:
    """The readout's windows. Each array has the training windows, then the validation windows.

    If the target allows it and the montage is symmetric, the fitted windows follow again
    with left and right swapped. These mirror images count as other people, and are never scored.
    """

    target: Target
    channels: tuple[str, ...]
    training: Corpus
    validation: Corpus
    full_sample: Corpus | None = None
    """The training windows of the last fit, if they are more than `training` holds."""

    @classmethod
    def select(cls, selector: WindowSelector, training: Corpus, validation: Corpus) -> Self:
        sample, scored = selector.for_readout(training, validation)
        full_sample = selector.for_last_fit(training)
        larger = full_sample if len(full_sample) > len(sample) else None
        return cls(selector.target, selector.trunk_channels, sample, scored, larger)

    @property
    def splits(self) -> tuple[Corpus, Corpus]:
        return self.training, self.validation

    @cached_property
    def parts(self) -> list[Part]:
        """The windows in the order of the arrays."""
        training = Part(self.training, self.encode(self.training), self.fold_numbers(self.training))
        validation = self._unscored_part(self.validation)
        offset = max(training.labels.max(), validation.labels.max()) + 1
        fitted = [training, validation] if self.is_refitted else [training]
        return [training, validation, *self._mirror(fitted, offset)]

    @property
    def full_parts(self) -> list[Part]:
        """The full sample, if there is one. Validation joins it if the readout is refitted."""
        if not (full := self.full_sample):
            return []
        training = Part(full, self.encode(full), self.fold_numbers(full))
        parts = [training, *self._mirror([training], training.labels.max() + 1)]
        if self.is_refitted:
            scored = self.folds[-1].scored - len(self.training)
            parts.append(self._unscored_part(self.validation.subset(scored)))
        return parts

    @cached_property
    def labels(self) -> Array:
        return np.concatenate([part.labels for part in self.parts])

    @cached_property
    def groups(self) -> Array:
        """The number of each window's group. Mirror images get new ones."""
        groups = np.concatenate([self.target.groups(corpus) for corpus in self.splits])
        numbers = np.unique(groups, return_inverse=True)[1]
        return np.append(numbers, numbers + numbers.max() + 1)[: len(self.labels)]

    @cached_property
    def folds(self) -> list[Fold]:
        """The target's folds. A mirror image is fitted on wherever its original is."""
        folds = self.target.folds(self.training, self.validation)
        return [fold._replace(fitted=self._with_mirror_images(fold.fitted)) for fold in folds]

    @property
    def is_refitted(self) -> bool:
        """Whether the readout is at last fitted on the validation windows too.

        The threshold is set before the refit, and would not hold after one on a far larger sample.
        The few validation people add little to such a sample anyway.
        """
        return not (self.target.relies_on_threshold and self.full_sample)

    @property
    def refitted(self) -> Array:
        """The positions of the training and validation windows, on which a readout is refitted."""
        last = self.folds[-1]
        validation = self._with_mirror_images(np.append(last.scored, last.enrolled))
        return np.union1d(last.fitted, validation)

    def batches(self, positions: Array) -> Iterator[Array]:
        """Read the windows at rising `positions`, as (window, channel, sample)."""
        first = 0
        for part in self.parts:
            is_chosen = np.isin(first + np.arange(len(part.windows)), positions)
            for batch in part.windows.subset(is_chosen).batches(self.channels):
                yield batch[:, part.channel_order]
            first += len(part.windows)

    def encode(self, windows: Corpus) -> Array:
        return self.target.encode(windows, self.training, self.validation)

    def fold_numbers(self, windows: Corpus) -> Array:
        """Return the fold within training that scores each window, or -1 if none does.

        A window that the readout's sample lacks takes the fold of the one before it in its
        recording, or else of the one after.
        """
        numbers = np.full(len(self.training), -1)
        for number, fold in enumerate(self.folds[:-1]):
            numbers[fold.scored] = number
        sample, table = self.training.table, windows.table
        after = np.searchsorted(_sort_keys(sample), _sort_keys(table), side="right")
        before, after = (after - 1).clip(min=0), after.clip(max=len(sample) - 1)
        nearest = np.where(sample["entry"][before] == table["entry"], before, after)
        return np.asarray(numbers[nearest])

    @cached_property
    def _mirror_order(self) -> list[int] | None:
        return mirror_order(self.channels) if self.target.mirror_is_a_new_label else None

    def _unscored_part(self, windows: Corpus) -> Part:
        return Part(windows, self.encode(windows), np.full(len(windows), -1))

    def _mirror(self, parts: list[Part], label_offset: int) -> list[Part]:
        if not (order := self._mirror_order):
            return []
        return [p._replace(labels=p.labels + label_offset, channel_order=order) for p in parts]

    def _with_mirror_images(self, positions: Array) -> Array:
        if not self._mirror_order:
            return positions
        return np.append(positions, positions + len(self.training) + len(self.validation))


def _sort_keys(table: Array) -> Array:
    """Return numbers that sort windows by their recording, and then by their place in it."""
    return np.asarray(table["entry"].astype(np.int64) * 2**40 + table["offset"])
