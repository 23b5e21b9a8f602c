"""DVC as a child process, whose lines are passed on as they come."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from eegloom.core.console import USER_ERROR_STATUS
from eegloom.core.errors import EegloomError


class CrashError(Exception):
    """A failure that is no user's mistake, so that trying again may help."""


@dataclass(frozen=True)
class Dvc:
    show: Callable[[str], object]
    variables: Mapping[str, str]

    def reproduce(self, stage: str, *options: str) -> bool:
        """Return whether the stage ran. DVC exits with 0 either way."""
        return f"Running stage '{stage}':" in self("repro", *options, stage)

    def __call__(self, *arguments: str) -> list[str]:
        dvc = [sys.executable, "-m", "dvc", "--wait-for-lock", *arguments]
        # DVC starts stages with whichever `python` comes first on PATH.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        lines = []
        with subprocess.Popen(
            [sys.executable, "-m", "eegloom.orchestration.guard", *dvc],
            env={**os.environ, **self.variables, "PATH": path, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # A signal to our group must leave the guard to clean up.
        ) as guard:
            assert guard.stdout
            for line in filter(None, map(str.rstrip, guard.stdout)):
                lines.append(line)
                self.show(line)
            guard.wait()
        if guard.returncode:
            raise _failure(arguments[0], lines)
        return lines


def _failure(command: str, lines: list[str]) -> Exception:
    told = [number for number, line in enumerate(lines) if line.startswith("Error: ")]
    if told and lines[-1].endswith(f"exited with {USER_ERROR_STATUS}"):
        return EegloomError("\n".join(lines[told[0] : -1]).removeprefix("Error: "))
    message = "\n".join([f"`dvc {command}` failed:", *lines[-5:]])
    if any("Checkout failed for following targets" in line for line in lines):
        return EegloomError(
            f"{message}\nThe DVC remote lacks them. Run `dvc push` where they were made."
        )
    return CrashError(message)
