"""Tables that hold several people, one after another. A recording is of one person."""

import re
from collections.abc import Sequence

import numpy as np

from eegloom.core.errors import EegloomError, format_list
from eegloom.recordings.events.triggers import find_label
from eegloom.recordings.formats.text.cells import Cells
from eegloom.recordings.formats.text.dialects import MIN_SAMPLES
from eegloom.recordings.listing.manifest import is_missing
from eegloom.recordings.options import ReadingOptions

_OPTION = "people_column"
_PEOPLE = re.compile(
    r"(sub(j(ect)?)?|participant|patient|person|user|child|volunteer)"
    r"[ _.-]?(id(entifier)?|n[or]|num(ber)?|name|code)?|[ps]id",
    re.IGNORECASE,
)
_PEOPLE_OR_ROWS = ("id", "name")


def find_people_columns(header: Sequence[str], options: ReadingOptions) -> list[int]:
    """Return the column that the settings name, or else those with the usual names."""
    if _OPTION not in options.reader_options:
        return [
            column
            for column, name in enumerate(header)
            if _PEOPLE.fullmatch(name) or name.lower() in _PEOPLE_OR_ROWS
        ]
    named = options.reader_options[_OPTION]
    columns = find_label(header, str(named))
    if named is not None and not columns:
        raise EegloomError(
            f"it has no column '{named}' ({_OPTION} in preprocess.reader_options), but "
            f"{format_list(header)}"
        )
    return columns


def refuse_several_people(cells: Cells, column: int, name: str) -> None:
    """Refuse a column with several people. The error shows no value, since it may be a name."""
    encoded = cells.text(column).combine_chunks().dictionary_encode()
    is_stated = np.array([not is_missing(cell) for cell in encoded.dictionary.to_pylist()])
    people = encoded.indices.to_numpy()
    rows = np.flatnonzero(is_stated[people])
    changes = rows[1:][np.diff(people[rows]) != 0]
    if not len(changes):
        return
    if name.lower() in _PEOPLE_OR_ROWS and len(people) / (len(changes) + 1) < MIN_SAMPLES:
        return  # The column numbers rows or packets.
    raise EegloomError(
        f"its column {name} tells {is_stated.sum()} people apart, of whom the second begins in "
        f"line {cells.lines[changes[0]]}. Save each person's rows as a file of their own. If it "
        f"names no people, set preprocess.reader_options to {{{_OPTION}: null}}"
    )
