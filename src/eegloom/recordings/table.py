"""Delimited text as people and spreadsheets save it."""

import codecs
import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from eegloom.core.errors import EegloomError

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50


@dataclass(frozen=True)
class Table:
    header: list[str]
    delimiter: str
    body: str = field(repr=False)
    """The text below the header."""
    header_line: int

    def rows(self) -> list[tuple[int, list[str]]]:
        """Each row that is not blank, with the number of its line in the file."""
        reader = csv.reader(io.StringIO(self.body), delimiter=self.delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            line = self.header_line + reader.line_num
            raise EegloomError(f"line {line} is not valid CSV ({error})") from error
        return [(self.header_line + line, cells) for line, cells in rows if any(cells)]


def read_table(path: Path, *, marked_by: Collection[str]) -> Table:
    """Find the header: the first line with one of the lower-case columns in `marked_by`."""
    text = re.sub(r"\r\n?", "\n", _decode(path.read_bytes()))
    start = 0
    for number, line in enumerate(text.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES], 1):
        start += len(line) + 1
        delimiter = max(_DELIMITERS, key=line.count)
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            continue
        header = [cell.strip() for cell in cells]
        if any(name.lower() in marked_by for name in header):
            return Table(header, delimiter, text[start:], number)
    raise EegloomError(f"it has no header with a column named {' or '.join(marked_by)}")


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
