"""What a folder holds: by its recordings.csv, as a BIDS tree, by a pattern, or by a guess."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.recordings.bids import DESCRIPTION, bids_rows
from eegloom.recordings.formats import MNE_READERS
from eegloom.recordings.formats.text import is_signal_table
from eegloom.recordings.manifest import MANIFEST, Row, read_manifest, row_of

_ENDINGS = (".edf", ".bdf", *MNE_READERS)
_BIDS_DEPTH = 4
_TEXT = (".csv", ".tsv", ".txt")
_SUBJECT = re.compile(
    r"(?<![a-z])(?:subject|subj|sub|participant|patient|person|vp|s|p)[-_ ]?(\d+)", re.IGNORECASE
)
_SESSION = re.compile(r"(?<![a-z])(?:session|sess|ses|day|visit)[-_ ]?(\d+)", re.IGNORECASE)


def list_recordings(folder: Path, pattern: str | None = None) -> tuple[list[Row], bool]:
    """Return the rows, and whether their subjects are only a guess."""
    if not folder.is_dir():
        raise EegloomError(f"{folder} is not a folder. Check the path, or run `dvc pull`.")
    if (folder / MANIFEST).exists():
        return read_manifest(folder), False
    if pattern:
        return _matching(folder, pattern), False
    if (folder / DESCRIPTION).exists():
        return bids_rows(folder), False
    if not (paths := [path for path in _paths(folder) if _is_recording(folder / path)]):
        raise EegloomError(f"{folder} has no {MANIFEST}, and no file that looks like EEG.")
    return [_guess(path) for path in paths], True


def find_dataset_root(path: Path) -> Path | None:
    """The nearest above `path` with a recordings.csv, or at the root of a BIDS tree."""
    above = path.resolve().parents[:_BIDS_DEPTH]
    return next((p for p in above if (p / MANIFEST).is_file() or (p / DESCRIPTION).is_file()), None)


def guess_row(path: Path) -> Row | None:
    """For a file on its own, whose name alone is too little unless it has a word for a subject."""
    return _guess(path.name) if _SUBJECT.search(path.name) else None


def is_folder_format(name: str) -> bool:
    """Some formats are folders."""
    return name.lower().endswith((".mff", ".mefd"))


def row_from_pattern(path: Path, pattern: str) -> Row:
    """For a file on its own. The pattern may reach into the folders above it."""
    name = "/".join(path.absolute().parts[-1 - pattern.replace("\\", "/").count("/") :])
    if not (match := _expression(pattern).fullmatch(name)):
        raise EegloomError(f"{path} does not fit {pattern}.")
    return row_of(match.groupdict() | {"path": name})


def _expression(pattern: str) -> re.Pattern[str]:
    """`{name}` takes a column's value, and `*` anything, both within one folder."""
    expression, seen = "", set()
    for part in re.split(r"(\{[a-z_]\w*\}|\*)", pattern.replace("\\", "/")):
        if part == "*":
            expression += "[^/]*?"
        elif re.fullmatch(r"\{[a-z_]\w*\}", part):
            name = part[1:-1]
            expression += f"(?P={name})" if name in seen else f"(?P<{name}>[^/]+?)"
            seen.add(name)
        else:
            expression += re.escape(part)
    if "subject" not in seen:
        raise EegloomError(
            f"The pattern {pattern} needs {{subject}}, as in {{subject}}_{{session}}.edf."
        )
    return re.compile(expression, re.IGNORECASE)


def _matching(folder: Path, pattern: str) -> list[Row]:
    expression = _expression(pattern)
    paths, rows = list(_paths(folder)), []
    for path in paths:
        if match := expression.fullmatch(path):
            with prefix_errors(path):
                rows.append(row_of(match.groupdict() | {"path": path}))
    if not rows:
        raise EegloomError(f"No file in {folder} fits {pattern}. It has: {', '.join(paths[:3])}")
    return rows


def _guess(path: str) -> Row:
    """The subject is a number after a word for one, else the top folder, else the first word."""
    named, session = _SUBJECT.search(path), _SESSION.search(path)
    first = path.split("/")[0] if "/" in path else re.split(r"(?<=.)[-_ .]", path)[0]
    return Row(
        path=path, subject=named[1] if named else first, session=session[1] if session else ""
    )


def _is_recording(path: Path) -> bool:
    name = path.name.lower()
    if name.endswith(_TEXT):
        return is_signal_table(path)
    if name.endswith(".eeg"):  # Nihon Kohden's, and not the samples of a BrainVision header.
        return any(path.with_suffix(ending).exists() for ending in (".pnt", ".PNT"))
    continues_another = re.search(r"(raw|eeg)-\d+\.fif$", name)
    return name.endswith(_ENDINGS) and not name.endswith("eve.fif") and not continues_another


def _paths(folder: Path) -> Iterator[str]:
    """Every file that is not hidden, in order. Bundles count as files."""
    for parent, children, files in os.walk(folder):
        bundles = [name for name in children if is_folder_format(name)]
        children[:] = sorted(
            n for n in children if n not in bundles and not n.startswith((".", "__MACOSX"))
        )
        for name in sorted(files + bundles):
            if not name.startswith("."):
                yield (Path(parent) / name).relative_to(folder).as_posix()
