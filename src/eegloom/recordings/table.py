"""Delimited text as people and spreadsheets save it."""

import codecs
import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from eegloom.core.errors import EegloomError
from eegloom.core.storage import unescape_formula

MAX_BYTES = 500_000_000

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d\s.,:eE+-]*")


@dataclass(frozen=True)
class Table:
    header: list[str]
    delimiter: str
    body: str = field(repr=False)
    """The text below the header."""
    header_line: int
    """The number of the header's line in the file, counted from 1."""
    preamble: str
    """The text above the header."""

    def rows(self) -> list[tuple[int, list[str]]]:
        """Return the line number and the cells of each row that is not blank."""
        reader = csv.reader(io.StringIO(self.body), delimiter=self.delimiter, skipinitialspace=True)
        try:
            rows = [
                (reader.line_num, [unescape_formula(cell.strip()) for cell in row])
                for row in reader
            ]
        except csv.Error as error:
            line = self.header_line + reader.line_num
            raise EegloomError(f"line {line} is not valid CSV ({error})") from error
        return [(self.header_line + line, cells) for line, cells in rows if any(cells)]

    def records(self) -> list[dict[str, str]]:
        """Return each row that is not blank, keyed by the column names in lower case."""
        columns = [name.lower() for name in self.header]
        return [dict(zip(columns, cells, strict=False)) for _, cells in self.rows()]


def has_any_column(*columns: str) -> Callable[[list[str]], bool]:
    """Return a test of whether a header has any of `columns`, in upper or lower case."""
    return lambda header: any(name.lower() in columns for name in header)


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], expected: str, *, of_numbers: bool = False
) -> Table:
    """Read a file of delimited text, as `parse_table` does."""
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise EegloomError(
            f"it has {size / 1e6:.0f} MB, but the limit for text is {MAX_BYTES / 1e6:.0f} MB. "
            "Split it, or convert it to EDF"
        )
    return parse_table(path.read_bytes(), is_header, expected, of_numbers=of_numbers)


def parse_table(
    content: bytes,
    is_header: Callable[[list[str]], bool],
    expected: str,
    *,
    of_numbers: bool = False,
) -> Table:
    """Skip any title lines, and take the first line that passes `is_header` as the header.

    `expected` describes a header, for the error if there is none. In a table `of_numbers` a title
    can look like a header, so the last such line above the numbers is taken.
    """
    text = _decode(content).replace("\r\n", "\n").replace("\r", "\n")
    table, next_line_start = None, 0
    for number, line in enumerate(text.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES], 1):
        line_start, next_line_start = next_line_start, next_line_start + len(line) + 1
        delimiter = max(_DELIMITERS, key=line.count)
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error:
            continue
        cells = [cell.strip() for cell in cells]
        numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
        if table and (not of_numbers or len(numbers) > len(cells) / 2):
            break
        # A line with a number in it never replaces a header that was found above it.
        if is_header(cells) and not (table and numbers):
            table = Table(cells, delimiter, text[next_line_start:], number, text[:line_start])
    if table is None:
        raise EegloomError(f"it has no header with {expected}")
    return table


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
