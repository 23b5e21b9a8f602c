"""What a folder holds: by its recordings.csv, as a BIDS tree, by a pattern, or by a guess."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.recordings.bids import DESCRIPTION, bids_rows
from eegloom.recordings.formats import MNE_READERS, TEXT_ENDINGS
from eegloom.recordings.formats.text import is_signal_table
from eegloom.recordings.manifest import MANIFEST, Row, read_manifest, row_of

_ENDINGS = (".edf", ".bdf", *MNE_READERS)
_BIDS_DEPTH = 4
_SUBJECT = re.compile(
    r"(?<![a-z])(?:subject|subj|sub|participant|patient|person|vp|s|p)[-_ ]?(\d+)", re.IGNORECASE
)
_SESSION = re.compile(r"(?<![a-z])(?:session|sess|ses|day|visit)[-_ ]?(\d+)", re.IGNORECASE)


def list_recordings(folder: Path, pattern: str | None = None) -> tuple[list[Row], bool]:
    """Return a row for each recording, and whether their subjects are only a guess."""
    if not folder.is_dir():
        raise EegloomError(f"{folder} is not a folder. Check the path, or run `dvc pull`.")
    if (folder / MANIFEST).exists():
        return read_manifest(folder), False
    if pattern:
        return _rows_from_pattern(folder, pattern), False
    if (folder / DESCRIPTION).exists():
        return bids_rows(folder), False
    paths = [path for path in _walk(folder) if _is_recording(folder / path)]
    if not paths:
        raise EegloomError(f"{folder} has no {MANIFEST}, and no file that looks like EEG.")
    return [_guess_from_path(path) for path in paths], True


def find_dataset_root(path: Path) -> Path | None:
    """Return the nearest folder above `path` that has a recordings.csv or is a BIDS root."""
    for folder in path.resolve().parents[:_BIDS_DEPTH]:
        if (folder / MANIFEST).is_file() or (folder / DESCRIPTION).is_file():
            return folder
    return None


def guess_row(path: Path) -> Row | None:
    """Guess the row of a single file, but only if its name has a subject, as sub-03.edf has."""
    return _guess_from_path(path.name) if _SUBJECT.search(path.name) else None


def is_folder_format(name: str) -> bool:
    """Return whether a name is that of a recording which is stored as a folder."""
    return name.lower().endswith((".mff", ".mefd"))


def row_from_pattern(path: Path, pattern: str) -> Row:
    """Return the row of a single file. The pattern may include the folders above it."""
    depth = len(re.split(r"[/\\]", pattern))
    name = "/".join(path.absolute().parts[-depth:])
    match = _compile_pattern(pattern).fullmatch(name)
    if not match:
        raise EegloomError(f"{path} does not fit {pattern}.")
    return row_of(match.groupdict() | {"path": name})


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a pattern. `{name}` matches a column's value and `*` anything, within one folder."""
    expression, columns = "", set()
    for token in re.split(r"(\{[a-z_]\w*\}|\*)", pattern.replace("\\", "/")):
        if token == "*":
            expression += "[^/]*?"
        elif re.fullmatch(r"\{[a-z_]\w*\}", token):
            column = token[1:-1]
            expression += f"(?P={column})" if column in columns else f"(?P<{column}>[^/]+?)"
            columns.add(column)
        else:
            expression += re.escape(token)
    if "subject" not in columns:
        raise EegloomError(
            f"The pattern {pattern} needs {{subject}}, as in {{subject}}_{{session}}.edf."
        )
    return re.compile(expression, re.IGNORECASE)


def _rows_from_pattern(folder: Path, pattern: str) -> list[Row]:
    expression = _compile_pattern(pattern)
    paths, rows = list(_walk(folder)), []
    for path in paths:
        if match := expression.fullmatch(path):
            with prefix_errors(path):
                rows.append(row_of(match.groupdict() | {"path": path}))
    if not rows:
        raise EegloomError(f"No file in {folder} fits {pattern}. It has: {', '.join(paths[:3])}")
    return rows


def _guess_from_path(path: str) -> Row:
    """Take as the subject a number as in sub-03, else the top folder, else the first word."""
    if match := _SUBJECT.search(path):
        subject = match[1]
    elif "/" in path:
        subject = path.split("/")[0]
    else:
        subject = re.split(r"(?<=.)[-_ .]", path)[0]
    session = _SESSION.search(path)
    return Row(path=path, subject=subject, session=session[1] if session else "")


def _is_recording(path: Path) -> bool:
    name = path.name.lower()
    if name.endswith(TEXT_ENDINGS):
        return is_signal_table(path)
    if name.endswith(".eeg"):  # Nihon Kohden's files count, but not BrainVision's samples.
        return any(path.with_suffix(ending).exists() for ending in (".pnt", ".PNT"))
    continues_another = re.search(r"(raw|eeg)-\d+\.fif$", name)
    return name.endswith(_ENDINGS) and not name.endswith("eve.fif") and not continues_another


def _walk(folder: Path) -> Iterator[str]:
    """Yield the relative path of each file that is not hidden, and of each folder format."""
    for parent, subfolders, files in os.walk(folder):
        names = files + [name for name in subfolders if is_folder_format(name)]
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not is_folder_format(name) and not name.startswith((".", "__MACOSX"))
        )
        for name in sorted(names):
            if not name.startswith("."):
                yield (Path(parent) / name).relative_to(folder).as_posix()
