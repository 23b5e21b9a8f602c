"""Which of an unseen person's windows enrol them, and which are queries to recognise them by."""

from dataclasses import dataclass

import numpy as np

from eegloom.core.arrays import Array, positions_by_number
from eegloom.corpus.splitting.assignment import natural_order
from eegloom.corpus.store import Corpus

_SEGMENT_SHARE = 0.4  # Neighbouring windows are too alike, so the middle of a recording is unused.


@dataclass(frozen=True)
class Enrolment:
    enrolled: Array
    """A (window,) mask."""
    queries: Array
    """A (window,) mask."""
    people_with_one_session: int
    """People who are enrolled and queried in different recordings of one session."""
    people_with_one_recording: int


def plan_enrolment(windows: Corpus, label: str, enrol_by: str) -> Enrolment:
    """Enrol each person by their first value of `enrol_by`, else first recording, else segment."""
    enrolled, queries = np.zeros((2, len(windows)), bool)
    with_one_session = with_one_recording = 0
    for rows in positions_by_number(windows.numbered(label)[1]):
        person = windows.subset(rows)
        values, recordings, sessions = map(person.labels, (enrol_by, "recording", "session"))
        if enrol_by != "recording" and (sides := _split_by_first_value(values)):
            # An empty session says nothing where a column such as the day separates the two sides.
            with_one_session += bool(_shared_values(sessions, sides) - {""})
        elif sides := _split_by_first_value(recordings):
            with_one_session += bool(_shared_values(sessions, sides))
        else:
            sides = _split_by_time(len(rows))
            with_one_recording += 1
        enrolled[rows], queries[rows] = sides
    return Enrolment(enrolled, queries, with_one_session, with_one_recording)


def _split_by_first_value(values: Array) -> tuple[Array, Array] | None:
    """Return masks of the first value and of the others, unless there is only one."""
    distinct = set(values) - {""}
    if len(distinct) < 2:
        return None
    first = values == min(distinct, key=natural_order)
    return first, ~first & (values != "")


def _split_by_time(windows: int) -> tuple[Array, Array]:
    count, order = max(1, int(_SEGMENT_SHARE * windows)), np.arange(windows)
    return order < count, order >= max(count, windows - count)


def _shared_values(values: Array, sides: tuple[Array, Array]) -> set[str]:
    return set(values[sides[0]]) & set(values[sides[1]])
