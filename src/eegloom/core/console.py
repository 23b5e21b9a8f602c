"""What the user sees in a terminal: messages, progress, and errors without a traceback."""

import errno
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from eegloom.core.errors import EegloomError

USER_ERROR_STATUS = 2
INTERRUPTED_STATUS = 130
PLAIN_PROGRESS_EVERY_S = 15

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
def talking_to_user() -> Iterator[None]:
    """Show the library's messages, and end the process with one message on a user's mistake."""
    handler = _ConsoleHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # Prefect would print each message again.
    try:
        yield
    except (EegloomError, OSError) as error:
        console.print(f"Error: {explained(error)}", style="red")
        sys.exit(USER_ERROR_STATUS)
    except KeyboardInterrupt:
        console.print("Interrupted.")
        sys.exit(INTERRUPTED_STATUS)
    finally:
        log.removeHandler(handler)
        log.propagate = True


def explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full ({error.strerror}). Free some space, for example by "
            "`dvc gc --workspace`, and run again. No half-written output is left."
        )
    return str(error)


@contextmanager
def progress(
    title: str, total: int, done: int = 0, *, shown: bool = True
) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each unit of work.

    A terminal gets a bar with the time left; a log file gets a line now and then.
    """
    if not shown:
        yield lambda: None
        return
    if console.is_terminal:
        with Progress(
            *Progress.get_default_columns(), MofNCompleteColumn(), console=console
        ) as bar:
            task = bar.add_task(title, total=total, completed=done)
            yield lambda: bar.advance(task)
        return
    started = told = time.monotonic()
    done_at_start = done

    def advance() -> None:
        nonlocal done, told
        done += 1
        if (now := time.monotonic()) - told >= PLAIN_PROGRESS_EVERY_S:
            told = now
            left_s = round((now - started) / (done - done_at_start) * (total - done))
            log.info("%s: %d/%d, %s left", title, done, total, timedelta(seconds=left_s))

    yield advance
