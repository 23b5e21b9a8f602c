"""The provenance of what is made from a corpus, and finding its recordings in another corpus."""

from collections.abc import Callable, Iterable
from pathlib import Path

from eegloom.core.digest import digest, hash_text
from eegloom.core.errors import prefix_errors
from eegloom.core.provenance import Provenance
from eegloom.corpus.build.duplicates import hash_samples
from eegloom.corpus.store import Corpus, Entry
from eegloom.recordings.companions import recording_files
from eegloom.recordings.listing.manifest import Row
from eegloom.recordings.listing.spellings import plain_spelling
from eegloom.recordings.options import ReadingOptions
from eegloom.recordings.read import read_recording

_HASH_DIGITS = 12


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
        if _hash_entry(entry) & listed
        or (corpus.held_out == "subject" and _hash_person(entry.row) in listed)
    ]


def find_namesakes(rows: Iterable[Row], hashes: Iterable[str]) -> list[str]:
    """Return the subjects whose code a provenance lists, in any spelling and any dataset."""
    listed = set(hashes)
    return sorted({row.subject for row in rows if {_hash_person(row), _hash_code(row)} & listed})


def file_provenance(path: Path, options: ReadingOptions, events_file: Path | None) -> Provenance:
    """Describe something that was fitted on the recording in this file."""
    with prefix_errors(path):
        of_samples = hash_samples(read_recording(path, options, events_file))
    hashes = tuple(sorted(_shorten(source_hash(recording_files(path), digest), of_samples)))
    return Provenance(trained_on=hashes, developed_on=hashes)


def source_hash(files: Iterable[Path], hash_file: Callable[[Path], str]) -> str:
    """Identify a recording by the hash of its largest file."""
    return hash_file(max(files, key=lambda file: file.stat().st_size))[:32]


def _hashes(*corpora: Corpus) -> tuple[str, ...]:
    entries = [entry for corpus in corpora for entry in corpus.entries]
    people = {each(entry.row) for entry in entries for each in (_hash_person, _hash_code)}
    return tuple(sorted(people.union(*map(_hash_entry, entries))))


def _hash_entry(entry: Entry) -> set[str]:
    """Hash the recording's content, since another study may give its person another name."""
    return _shorten(entry.source or entry.file, entry.samples_hash)


def _shorten(*hashes: str) -> set[str]:
    return {hash_text(each, _HASH_DIGITS) for each in hashes if each}


def _hash_person(row: Row) -> str:
    return hash_text("/".join(row.person), _HASH_DIGITS)


def _hash_code(row: Row) -> str:
    return hash_text(plain_spelling(row.subject), _HASH_DIGITS)
