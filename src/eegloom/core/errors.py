"""Errors that a user can correct, and helpers that word their messages."""

import difflib
import errno
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_LONGEST_NAME = 300


class EegloomError(Exception):
    """A mistake in a file or a setting. The message names the source, the value and the remedy."""


class InputError(EegloomError, ValueError):
    """An estimator's EegloomError. scikit-learn and its users expect a ValueError for bad input."""


@contextmanager
def input_errors(*others: type[Exception]) -> Iterator[None]:
    """Raise any EegloomError in the block, and any of the `others`, as an InputError."""
    converted: tuple[type[Exception], ...] = (EegloomError, *others)
    try:
        yield
    except InputError:
        raise
    except converted as error:
        raise InputError(str(error)) from error


@contextmanager
def prefix_errors(what: object) -> Iterator[None]:
    """Put a name before any EegloomError's message in the block, as in "x.edf: it is empty"."""
    try:
        yield
    except EegloomError as error:
        message = f"{what}: {str(error).rstrip('.')}"
        if not message.endswith("?"):
            message += "."
        raise EegloomError(message) from error


def suggest_spelling(word: str, valid: Iterable[str]) -> str:
    """Return a sentence that names the valid spelling nearest to `word`, or else all of them."""
    choices = sorted(valid)
    nearest = difflib.get_close_matches(word, choices, n=1, cutoff=0.7)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}."


def check_columns(setting: str, wanted: Iterable[str], columns: Collection[str]) -> None:
    """Refuse a setting that names a column which the recordings lack."""
    for name in wanted:
        if name not in columns:
            raise EegloomError(
                f"{setting} names '{name}', but no recording has a value in such a column. "
                f"{suggest_spelling(name, columns)}"
            )


def bullet_list(heading: str, lines: Iterable[str]) -> str:
    return "\n  - ".join([heading, *lines])


def format_count(count: int, one: str, several: str = "") -> str:
    """Return a count with its noun, as in "1 file" or "2 files". `several` replaces the plural."""
    if count == 1:
        return f"{count} {one}"
    return f"{count} {several or one + 's'}"


def format_list(names: Iterable[str], at_most: int = 32) -> str:
    """Return names for a message, as in "C3, Cz and 62 more". Very long names are cut."""
    every = list(names)
    listed = ", ".join(name[:_LONGEST_NAME] for name in every[:at_most])
    return f"{listed} and {len(every) - at_most} more" if len(every) > at_most else listed


def within_sentence(title: str) -> str:
    """Lower a title's first letter, unless it starts with an abbreviation such as AUROC."""
    return title if title[1:2].isupper() else title[0].lower() + title[1:]
