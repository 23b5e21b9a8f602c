"""What the user sees in a terminal: messages, progress, and errors without a traceback."""

import errno
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Protocol

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from eegloom.core.errors import EegloomError

USER_ERROR_STATUS = 2
INTERRUPTED_STATUS = 130
_LINES_APART_S = 15, 600

log = logging.getLogger("eegloom")
warn_once = cache(log.warning)
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            console.print(f"Warning: {record.getMessage()}", style="yellow")
        else:
            console.print(record.getMessage())


@contextmanager
def user_console() -> Iterator[None]:
    """Show the library's messages, and end the process with one message on a user's mistake."""
    handler = _ConsoleHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # Prefect would print each message again.
    try:
        yield
    except (EegloomError, OSError) as error:
        console.print(f"Error: {explain_error(error)}", style="red")
        sys.exit(USER_ERROR_STATUS)
    except KeyboardInterrupt:
        console.print("Interrupted.")
        sys.exit(INTERRUPTED_STATUS)
    finally:
        log.removeHandler(handler)
        log.propagate = True


def explain_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full ({error.strerror}). Free some space, for example by "
            "`dvc gc --workspace`, and run again. No half-written output is left."
        )
    return str(error)


class Advance(Protocol):
    def __call__(self, note: str = "") -> None: ...


@contextmanager
def progress(title: str, total: int, done: int = 0, *, shown: bool = True) -> Iterator[Advance]:
    """Yield a function to call after each unit of work.

    A terminal gets a bar with the time left. A log file gets a line now and then, ever more rarely.
    """
    if not shown:
        yield lambda note="": None
    elif console.is_terminal:
        columns = [
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[note]}"),
        ]
        with Progress(*columns, console=console) as bar:
            task = bar.add_task(escape(title), total=total, completed=done, note="")
            yield lambda note="": bar.update(task, advance=1, note=note)
    else:
        yield _in_lines(title, total, done)


def _in_lines(title: str, total: int, done: int) -> Advance:
    started = told = time.monotonic()
    done_at_start, (shortest_s, longest_s) = done, _LINES_APART_S

    def advance(note: str = "") -> None:
        nonlocal done, told
        done, now = done + 1, time.monotonic()
        if now - told >= min(max(shortest_s, (told - started) / 2), longest_s):
            told = now
            left_s = round((now - started) / (done - done_at_start) * (total - done))
            parts = f"{done}/{total}", note, f"{timedelta(seconds=left_s)} left"
            log.info("%s: %s", title, ", ".join(filter(None, parts)))

    return advance
