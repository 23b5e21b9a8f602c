"""Which windows of a corpus a model learns from, and which it is scored on."""

from dataclasses import dataclass, replace

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, format_list, suggest_spelling
from eegloom.core.section import Section
from eegloom.corpus.screen import Cleaning
from eegloom.corpus.store import EVENT, Corpus
from eegloom.preprocessing.quality.interpolation import MAX_INTERPOLATED_SHARE
from eegloom.recordings.listing.manifest import column_names
from eegloom.targets.base import Target
from eegloom.training.feed import select_usable


class WindowLimits(Section):
    """The settings that cap how many windows are used. Each sample is evenly spread."""

    whitening_windows: int
    validation_windows: int
    windows_per_person: int | None
    readout_windows: int | None = 0
    """A model of format version 1 had no fit on a larger sample."""


@dataclass(frozen=True)
class WindowSelector:
    """Select the windows that have a label, and enough of the channels."""

    target: Target
    channels: tuple[str, ...]
    limits: WindowLimits
    covariance: Array | None = None
    """With the channels' covariance, missing and flat ones are interpolated as they are read."""
    cleaning: Cleaning | None = None

    @property
    def trunk_channels(self) -> tuple[str, ...]:
        return self.cleaning.gives if self.cleaning else self.channels

    @property
    def label(self) -> str:
        return self.target.label

    def scorable(self, corpus: Corpus) -> Corpus:
        """Return the labelled windows that have channels enough to fit on, noisy ones too."""
        labelled = with_label(corpus, self.label)
        kept = labelled.subset(self._missing_shares(labelled) <= MAX_INTERPOLATED_SHARE)
        count = len(kept.distinct(self.label))
        if count < 2:
            raise EegloomError(
                f"The {corpus.folder.name} recordings that have the channels "
                f"{format_list(self.channels)} hold {count} value of '{self.label}' "
                "(embedder.label), but telling them apart takes 2. Add recordings, state splits "
                "in recordings.csv, or choose another column."
            )
        return self.as_trunks_read(kept)

    def as_trunks_read(self, windows: Corpus) -> Corpus:
        return replace(windows, covariance=self.covariance, cleaning=self.cleaning)

    def for_training(self, training: Corpus) -> Corpus:
        """Return the windows that are fit to train the trunks on."""
        return select_usable(self.scorable(training), self.limits.windows_per_person)

    def for_readout(self, training: Corpus, validation: Corpus) -> tuple[Corpus, Corpus]:
        """Return the samples of both splits on which a readout is fitted and weighed."""
        limits, usable = self.limits, self.for_training(training)
        scored = self.target.limit_labels(self.scorable(validation), limits.validation_windows)
        usable = self.target.limit_labels(usable, limits.whitening_windows, beside=scored)
        return (
            self.target.sample(usable, limits.whitening_windows),
            self.target.sample(scored, limits.validation_windows, keeps_labels=False),
        )

    def for_last_fit(self, training: Corpus) -> Corpus:
        """Return the larger sample on which a readout is fitted with its chosen hyperparameters."""
        usable, count = self.for_training(training), self.limits.readout_windows
        return usable if count is None else self.target.sample(usable, count)

    def warn_of_missing_channels(self, corpus: Corpus) -> None:
        labelled = with_label(corpus, self.label)
        shares = self._missing_shares(labelled)
        for which, fate in (
            ((shares > 0) & (shares <= MAX_INTERPOLATED_SHARE), "a few, which are interpolated"),
            (shares > MAX_INTERPOLATED_SHARE, "too many, and are left out"),
        ):
            if count := len(np.unique(labelled.table["entry"][which])):
                message = "Of the embedder's channels, %d %s recordings lack %s."
                log.warning(message, count, corpus.folder.name, fate)

    def _missing_shares(self, corpus: Corpus) -> Array:
        """Return the share of the channels that each window's recording does not have."""
        wanted = set(self.channels)
        return corpus.per_window(lambda entry: len(wanted - set(entry.channels)) / len(wanted))


def labelled_windows(training: Corpus, label: str) -> Corpus:
    """Return the windows that have a value of `label`, or say why none has."""
    labelled = with_label(training, label)
    if len(labelled):
        return labelled
    if label == EVENT:
        raise EegloomError(
            "embedder.label is 'event', but no training recording has a trial. Give codes their "
            "classes in preprocess.events, such as {T1: left}; `eegloom inspect` lists a file's."
        )
    columns = {EVENT, *column_names(entry.row for entry in training.entries)}
    raise EegloomError(
        f"embedder.label is '{label}', but no training recording has a value in such a "
        f"column. {suggest_spelling(label, columns - {label})}"
    )


def with_label(corpus: Corpus, label: str) -> Corpus:
    """Return the windows or trials that have a value of `label`. There may be none."""
    if label == EVENT and any(entry.classes for entry in corpus.entries):
        return corpus.trials()
    names, numbers = corpus.numbered(label)
    return corpus.subset((names != "")[numbers])
