"""The error that a user can put right, and help in wording it."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class EegloomError(Exception):
    """A mistake in a file or a setting. The message names it, its value and the remedy."""


@contextmanager
def prefix_errors(what: object) -> Iterator[None]:
    """Complete the messages that continue a file's name: "x.edf: it is empty" and so on."""
    try:
        yield
    except EegloomError as error:
        raise EegloomError(
            f"{what}: {str(error).rstrip('.')}" + "." * (str(error)[-1] != "?")
        ) from error


def suggest_spelling(given: str, valid: Iterable[str]) -> str:
    """Name the valid spelling nearest to `given`, or all of them if none is near."""
    choices = sorted(valid)
    if nearest := difflib.get_close_matches(given, choices, n=1, cutoff=0.7):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}."


def bullet_list(heading: str, lines: Iterable[str]) -> str:
    return "\n  - ".join([heading, *lines])


def format_count(count: int, one: str, several: str = "") -> str:
    return f"{count} {one if count == 1 else several or f'{one}s'}"
