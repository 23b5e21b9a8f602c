"""Which channels an embedder reads, and which windows it can learn from or be scored on."""

from itertools import combinations

import numpy as np

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, suggestion
from eegloom.corpus.store import Corpus


def choose_channels(corpus: Corpus, label: str) -> tuple[str, ...]:
    """Of the montages and their overlaps, take the one with the most people times channels."""
    entries = [entry for entry in corpus.entries if entry.row.label(label)]
    if not entries:
        columns = {"subject", "session", "dataset"}.union(*(e.row.labels for e in corpus.entries))
        raise EegloomError(
            f"embedder.label is '{label}', but no training recording has a value in such a "
            f"column. {suggestion(label, columns - {label})}"
        )
    montages = {frozenset(entry.channels) for entry in entries}
    overlaps = {a & b for a, b in combinations(montages, 2)} | {frozenset.intersection(*montages)}

    def worth(channels: tuple[str, ...]) -> int:
        return len(channels) * len(
            {e.row.person for e in entries if set(channels) <= {*e.channels}}
        )

    return max(sorted(tuple(sorted(channels)) for channels in montages | overlaps), key=worth)


def labelled(corpus: Corpus, label: str, channels: tuple[str, ...], split: str) -> Corpus:
    """The windows that have a label and all the channels."""
    has_label = corpus.labels(label) != ""
    fits = corpus.per_window(lambda entry: set(channels) <= set(entry.channels))
    if lacking := len(np.unique(corpus.table["entry"][has_label & ~fits])):
        log.warning(
            "%d %s recordings lack a channel of the embedder and are left out.", lacking, split
        )
    kept = corpus.subset(has_label & fits)
    if (count := len(np.unique(kept.labels(label)))) < 2:
        raise EegloomError(
            f"The {split} recordings that have the channels {', '.join(channels)} hold {count} "
            f"value of '{label}' (embedder.label), but telling them apart takes 2. "
            "Add recordings, or choose another column."
        )
    return kept
