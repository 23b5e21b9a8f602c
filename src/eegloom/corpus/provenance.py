"""The provenance of what is made from a corpus, and finding its recordings in another corpus."""

import hashlib
from collections.abc import Iterable

from eegloom.core.provenance import Provenance
from eegloom.corpus.store import Corpus, Entry


def data_provenance(*corpora: Corpus) -> Provenance:
    """Describe recordings that were only read, with nothing fitted on them."""
    return Provenance(simulated=any(corpus.simulated for corpus in corpora))


def training_provenance(training: Corpus, validation: Corpus) -> Provenance:
    """Describe a model that was trained on one corpus and validated on the other."""
    return Provenance(
        simulated=training.simulated or validation.simulated,
        trained_on=_hashes(training),
        developed_on=_hashes(training, validation),
    )


def find_recordings(corpus: Corpus, hashes: Iterable[str]) -> list[int]:
    """Return the positions in `corpus.entries` of the recordings that a provenance lists.

    A recording matches by its content and, where people are held out, also by its person.
    """
    listed = set(hashes)
    return [
        position
        for position, entry in enumerate(corpus.entries)
        if _content_hash(entry) in listed
        or (corpus.held_out == "subject" and _person_hash(entry) in listed)
    ]


def _hashes(*corpora: Corpus) -> tuple[str, ...]:
    entries = [entry for corpus in corpora for entry in corpus.entries]
    return tuple(sorted({*map(_person_hash, entries), *map(_content_hash, entries)}))


def _person_hash(entry: Entry) -> str:
    return _short_hash("/".join(entry.row.person))


def _content_hash(entry: Entry) -> str:
    """Hash the recording's file, since another study may give its person another name."""
    return _short_hash(entry.source or entry.file)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
