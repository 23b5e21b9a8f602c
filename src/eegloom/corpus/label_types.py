"""Whether a label column holds numbers or text. The text is always kept as it was written."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

LabelType = Literal["text", "number"]

_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_LEADING_ZERO = re.compile(r"0\d")
_COMMA_MAY_GROUP_THOUSANDS = re.compile(r"\D?[1-9]\d{0,2},\d{3}")


def infer_column_types(rows: Iterable[Mapping[str, str]]) -> dict[str, LabelType]:
    """Return the type of each column, from each recording's labels."""
    cells = defaultdict(set)
    for labels in rows:
        for column, cell in labels.items():
            cells[column].add(cell)
    return {column: infer_label_type(cells[column]) for column in sorted(cells)}


def infer_label_type(cells: Collection[str]) -> LabelType:
    """Return "number" if every cell that is not empty can only be meant as a number.

    A leading zero, as in 007, marks a code rather than an amount, so it makes the column text.
    """
    filled = [cell for cell in cells if cell]
    if not filled or find_non_number(filled) or any(map(_LEADING_ZERO.match, filled)):
        return "text"
    return "number"


def find_non_number(cells: Collection[str]) -> str | None:
    """Return a cell that is neither empty nor clearly a finite decimal number, if there is one.

    The comma in 1,250 counts as a decimal comma only beside another, such as 1,25, that must be.
    """
    for cell in cells:
        if cell and not math.isfinite(parse_number(cell)):
            return cell
    with_comma = [cell for cell in cells if "," in cell]
    if with_comma and all(map(_COMMA_MAY_GROUP_THOUSANDS.fullmatch, with_comma)):
        return with_comma[0]
    return None


def parse_number(cell: str) -> float:
    """Read a number with a decimal point or a decimal comma. Anything else gives NaN."""
    text = cell.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-")
    return float(text) if _DECIMAL.fullmatch(text) else math.nan
