"""The independent units of a test, on which every interval and verdict rests."""

from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array, positions_by_number
from eegloom.recordings.listing.spellings import plain_spelling
from eegloom.targets.outcome import ScoredWindows

_PLURALS = {"subject": "people", "session": "sessions", "recording": "recordings"}


class Units(NamedTuple):
    name: str
    """The kind of unit, in the plural, such as "people"."""
    numbers: Array
    """Each window's unit."""
    column: str

    @property
    def total(self) -> int:
        return int(self.numbers.max()) + 1

    @property
    def positions(self) -> list[Array]:
        """The windows of each unit."""
        return positions_by_number(self.numbers)


def find_units(windows: ScoredWindows) -> Units:
    """Return the test's people. Windows are never units, as their errors are correlated.

    Subjects with the same ID in several datasets may be one person, and so count once. In a study
    of one person, the units are what was held out or, if that is a single session, its recordings.
    """
    within_person = [] if windows.held_out == "subject" else [windows.held_out, "recording"]
    for column in ("subject", *within_person):
        names, numbers = windows.numbered(column)
        if column == "subject":
            plain = [plain_spelling(name.split("/", 1)[-1]) for name in names.astype(str)]
            numbers = np.unique(plain, return_inverse=True)[1][numbers]
        if numbers.any():
            break
    return Units(_PLURALS.get(column, f"values of {column}"), numbers, column)
