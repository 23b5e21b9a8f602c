"""Writing files atomically, and reading JSON that states its format and version."""

import csv
import json
import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

from eegloom.core.digest import file_hash
from eegloom.core.errors import EegloomError
from eegloom.core.migrations import migrate
from eegloom.core.section import Section

_FORMULA = re.compile(r"'*[=+@-](?![\d.]*$)")
_UNFINISHED = ".unfinished"
_CHECKSUMS = "SHA256SUMS"
_WEIGHTS = "*.safetensors", "*.onnx"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}-{threading.get_native_id()}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_taken(folder: Path) -> bool:
    """Return whether a path is a file, or a folder that holds anything."""
    return folder.is_file() or any(path.name != _UNFINISHED for path in folder.glob("*"))


def require_new_folder(folder: Path) -> None:
    if is_taken(folder):
        raise EegloomError(f"{folder} exists and is not empty. Name a new folder.")


@contextmanager
def fill_new_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder to write to, whose content moves into `folder` only if the block succeeds."""
    require_new_folder(folder)
    shutil.rmtree(draft := folder / _UNFINISHED, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in list(draft.iterdir()):
            path.rename(folder / path.name)
    finally:
        shutil.rmtree(draft)


def write_file(path: Path, content: str | bytes) -> None:
    """Write atomically. Text is UTF-8, with the same line ends on every system."""
    with atomic_write(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_file(path, json.dumps(content, indent=2) + "\n")


def write_csv(
    path: Path,
    rows: Sequence[Mapping[str, Any]],
    columns: Sequence[str] = (),
    in_each_row: Mapping[str, Any] | None = None,
) -> None:
    """Write `columns` first, then every other key of any row."""
    shared = in_each_row or {}
    header = dict.fromkeys(chain(columns, chain.from_iterable([*row, *shared] for row in rows)))
    with atomic_write(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, header, lineterminator="\n")
        writer.writeheader()
        for row in rows:
            cells = {**row, **shared}
            writer.writerow({name: escape_formula(cell) for name, cell in cells.items()})


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def escape_formula(cell: Any) -> Any:
    """Put an apostrophe before text such as =1+1, which a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


class Stored(Section):
    """The base of each JSON file that describes a stored folder, with its format and version."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int] = 1

    def save(self, folder: Path) -> None:
        format_fields = {"format": f"eegloom-{self.FORMAT}", "version": self.VERSION}
        write_json(folder / f"{self.FORMAT}.json", format_fields | self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / f"{cls.FORMAT}.json"
        if not path.is_file():
            raise EegloomError(
                f"{folder} holds no eegloom {cls.FORMAT}: {path.name} is missing. "
                "Check the path, or run `dvc pull` or `dvc repro` in the study."
            )
        try:
            content = json.loads(path.read_text(encoding="utf-8"))
            if content.pop("format") != f"eegloom-{cls.FORMAT}":
                raise damaged_file_error(path)
            version = content.pop("version")
            check_version(path, version, cls.VERSION)
            return cls.model_validate(migrate(cls.FORMAT, version, content, folder))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise damaged_file_error(path) from error


def check_version(path: str | os.PathLike[str], version: int, newest: int) -> None:
    """Refuse a file whose format is newer than this eegloom knows."""
    if version > newest:
        raise EegloomError(
            f"{path} has format version {version}, but this eegloom reads up to {newest}. "
            "Install a newer eegloom."
        )


def damaged_file_error(path: Path) -> EegloomError:
    return EegloomError(
        f"{path} is missing or damaged. Restore it from a copy, or with `dvc pull --force` "
        "followed by its folder."
    )


def write_checksums(folder: Path) -> None:
    """Record a checksum of each file of weights, which would load even with damaged bytes."""
    files = sorted(file for pattern in _WEIGHTS for file in folder.rglob(pattern))
    lines = (f"{file_hash(file)}  {file.relative_to(folder).as_posix()}\n" for file in files)
    write_file(folder / _CHECKSUMS, "".join(lines))


def check_checksums(folder: Path) -> None:
    """Refuse a folder whose weights differ from what `write_checksums` recorded."""
    path = folder / _CHECKSUMS
    text = path.read_text("utf-8", "replace") if path.is_file() else ""
    checksums = re.findall(r"(?m)^([0-9a-f]{64})  (.+)$", text)
    if not checksums:
        raise damaged_file_error(path)
    for expected, name in checksums:
        if not (folder / name).is_file() or file_hash(folder / name) != expected:
            raise damaged_file_error(folder / name)
