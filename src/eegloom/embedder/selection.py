"""Which channels an embedder reads, and which windows it can learn from or be scored on."""

from collections import Counter
from itertools import combinations

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.corpus.repair import MAX_INTERPOLATED_SHARE
from eegloom.corpus.store import EVENT, Corpus
from eegloom.recordings.manifest import column_names

_COMMONEST = 20


def choose_channels(corpus: Corpus, label: str) -> tuple[str, ...]:
    """Of the montages, their overlaps and their majority, take the one that keeps most data."""
    own = _with_label(corpus, label)
    entries = [own.entries[number] for number in np.unique(own.table["entry"])]
    if not entries and label == EVENT:
        raise EegloomError(
            "embedder.label is 'event', but no training recording has a trial. Give codes their "
            "classes in preprocess.events, such as {T1: left}; `eegloom inspect` lists a file's."
        )
    if not entries:
        columns = {EVENT, *column_names(entry.row for entry in corpus.entries)}
        raise EegloomError(
            f"embedder.label is '{label}', but no training recording has a value in such a "
            f"column. {suggest_spelling(label, columns - {label})}"
        )
    # Each person counts once, shared among their recordings.
    recordings, people = Counter(entry.row.person for entry in entries), Counter[frozenset[str]]()
    for entry in entries:
        people[frozenset(entry.channels)] += round(10**6 / recordings[entry.row.person])
    common = [montage for montage, _ in people.most_common(_COMMONEST)]
    held_by = Counter(name for entry in entries for name in entry.channels)
    majority = frozenset(name for name, count in held_by.items() if 2 * count > len(entries))
    overlaps = [a & b for a, b in combinations(common, 2)]
    candidates = {*common, *overlaps, majority, frozenset.intersection(*people)} - {frozenset()}

    def worth(channels: tuple[str, ...]) -> float:
        """A channel that has to be interpolated costs twice what a real one brings."""
        lacking = {montage: len(set(channels) - montage) for montage in people}
        fitting = (
            m for m, count in lacking.items() if count <= MAX_INTERPOLATED_SHARE * len(channels)
        )
        return sum(people[m] * (len(channels) - 3 * lacking[m]) for m in fitting)

    return max(sorted(tuple(sorted(channels)) for channels in candidates), key=worth)


def labelled(corpus: Corpus, label: str, channels: tuple[str, ...]) -> Corpus:
    """The windows that have a label, and enough of the channels to interpolate the rest."""
    corpus = _with_label(corpus, label)
    kept = corpus.subset(_lacking(corpus, channels) <= MAX_INTERPOLATED_SHARE)
    if (count := len(np.unique(kept.labels(label)))) < 2:
        raise EegloomError(
            f"The {corpus.folder.name} recordings that have the channels "
            f"{', '.join(channels):.200} hold {count} value of '{label}' (embedder.label), but "
            "telling them apart takes 2. Add recordings, state splits in recordings.csv, or "
            "choose another column."
        )
    return kept


def for_training(
    corpus: Corpus, label: str, channels: tuple[str, ...], per_person: int | None
) -> Corpus:
    return labelled(corpus, label, channels).usable().at_most_per_person(per_person)


def warn_of_lacking_channels(corpus: Corpus, label: str, channels: tuple[str, ...]) -> None:
    corpus = _with_label(corpus, label)
    shares = _lacking(corpus, channels)
    for which, fate in (
        ((shares > 0) & (shares <= MAX_INTERPOLATED_SHARE), "a few, which are interpolated"),
        (shares > MAX_INTERPOLATED_SHARE, "too many, and are left out"),
    ):
        if count := len(np.unique(corpus.table["entry"][which])):
            log.warning(
                "Of the embedder's channels, %d %s recordings lack %s.",
                count,
                corpus.folder.name,
                fate,
            )


def _lacking(corpus: Corpus, channels: tuple[str, ...]) -> Array:
    """The share of `channels` that each window's recording does not have."""
    return corpus.per_window(lambda entry: len(set(channels) - set(entry.channels)) / len(channels))


def _with_label(corpus: Corpus, label: str) -> Corpus:
    if label == EVENT and any(entry.classes for entry in corpus.entries):
        return corpus.trials()
    return corpus.subset(corpus.labels(label) != "")
