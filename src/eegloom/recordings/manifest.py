"""`recordings.csv`: which files there are, whose they are, and their labels."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal, get_args

from eegloom.core.errors import EegloomError, bullet_list, suggest_spelling
from eegloom.core.section import Section
from eegloom.core.storage import write_csv
from eegloom.recordings.table import read_table, with_any_of

MANIFEST = "recordings.csv"

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)

_REQUIRED = ("path", "subject")
YES = ("1", "true", "yes", "y", "x")
_NO = ("", "0", "false", "no", "n")


class Row(Section):
    """One recording. Every value is text, so subject 007 stays 007."""

    path: str
    subject: str
    dataset: str = ""
    session: str = ""
    split: Split | Literal[""] = ""
    events: str = ""
    """A file of events, classes for its codes such as T1=left, or both, apart by semicolons."""
    exclude: bool = False
    labels: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def person(self) -> tuple[str, str]:
        return self.dataset, self.subject

    @property
    def events_file(self) -> str:
        file = next((part for part in self._event_parts() if "=" not in part), "")
        return file.replace("\\", "/")

    @property
    def event_classes(self) -> dict[str, str]:
        pairs = (part.split("=", 1) for part in self._event_parts() if "=" in part)
        return {code.strip(): name.strip() for code, name in pairs}

    def moved(self, place: Callable[[str], str]) -> "Row":
        """With its file, and any file of events, at their new `place`."""
        events = [place(self.events_file)] if self.events_file else []
        events += [f"{code}={name}" for code, name in self.event_classes.items()]
        return self.model_copy(update={"path": place(self.path), "events": "; ".join(events)})

    def _event_parts(self) -> list[str]:
        # A comma or a space also parts two classes, but may stand within a name.
        parts = re.split(r"[;|]|,(?=[^,;|]+=)", self.events)
        words = (re.split(r"\s+(?=\S+=)", p.strip()) if p.count("=") > 1 else [p] for p in parts)
        return [word.strip() for own in words for word in own if word.strip()]

    def label(self, column: str) -> str:
        """The value under `column`, empty if there is none. Subjects are distinct by dataset."""
        if column.lower() == "subject":
            return "/".join(filter(None, self.person))
        return (
            {"dataset": self.dataset, "session": self.session, "recording": self.path} | self.labels
        ).get(column.lower(), "")


def column_names(rows: Iterable[Row]) -> set[str]:
    """Those that `Row.label` knows for any of them."""
    return {"dataset", "subject", "session", "recording"}.union(*(row.labels for row in rows))


def read_manifest(folder: Path) -> list[Row]:
    """Read every row, excluded ones too, or name all that is wrong in one message."""
    path = folder / MANIFEST
    if not path.is_file():
        raise EegloomError(
            f"{path} does not exist. Write it with the columns path and subject, "
            "and a row for each recording."
        )
    try:
        table = read_table(path, with_any_of(*_REQUIRED), "the columns path and subject")
        columns, lines = _columns(table.header), table.rows()
    except EegloomError as error:
        raise EegloomError(f"{path}: {error}.") from error
    rows: dict[str, Row] = {}
    problems = []
    for line, cells in lines:
        try:
            row = _row(columns, cells)
            if rows.setdefault(row.path, row) is not row:
                raise EegloomError(f"{row.path} is listed twice. Remove one of its rows.")
        except EegloomError as error:
            problems.append(f"line {line}: {error}")
    if problems:
        raise EegloomError(bullet_list(f"{path} has mistakes:", problems))
    if all(row.exclude for row in rows.values()):
        raise EegloomError(f"{path} lists no recording to use. Add a row for each one.")
    return list(rows.values())


def write_manifest(folder: Path, rows: Sequence[Row]) -> None:
    cells = [row.model_dump(exclude={"labels"}, exclude_defaults=True) | row.labels for row in rows]
    write_csv(folder / MANIFEST, cells, columns=("path", "dataset", "subject", "session", "split"))


def _columns(header: list[str]) -> list[str]:
    columns = [name.lower() for name in header]
    for name in _REQUIRED:
        if name not in columns:
            raise EegloomError(f"it needs a column named {name}, but has only {', '.join(header)}")
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise EegloomError(f"it has two columns named {name}. Rename one")
    return columns


def _row(columns: list[str], cells: list[str]) -> Row:
    values = dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
    if values.pop("", "") or any(cells[len(columns) :]):
        raise EegloomError("it has a cell under no column name. Quote values that hold a comma.")
    return row_of(values)


def row_of(cells: Mapping[str, str]) -> Row:
    """From the text under each column, however it was come by."""
    values = dict(cells)
    for name in _REQUIRED:
        if not values[name]:
            raise EegloomError(f"{name} is empty. Fill it in, or remove the row.")
    if (split := values.pop("split", "").lower()) not in ("", *SPLITS):
        raise EegloomError(f"split is {split!r}. {suggest_spelling(split, SPLITS)}")
    if (exclude := values.pop("exclude", "").lower()) not in (*YES, *_NO):
        raise EegloomError(f"exclude is {exclude!r}. Write yes or no.")
    values["path"] = str(PurePosixPath(values["path"].replace("\\", "/")))
    known = {n: values.pop(n, "") for n in (*_REQUIRED, "dataset", "session", "events")}
    labels = {column: value for column, value in values.items() if value}
    return Row.model_validate(known | {"split": split, "exclude": exclude in YES, "labels": labels})
