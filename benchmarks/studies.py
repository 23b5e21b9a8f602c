"""Running eegloom and DVC as a user does."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def start(folder: Path, module: str, *arguments: object) -> "subprocess.Popen[bytes]":
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, env=os.environ | {"PATH": path}, stdout=sys.stderr)


def run(folder: Path, module: str, *arguments: object) -> None:
    if status := start(folder, module, *arguments).wait():
        sys.exit(status)


def init(study: Path, data: Path, assignments: Sequence[str] = ()) -> None:
    flags = [word for assignment in assignments for word in ("--set", assignment)]
    run(study.parent, "eegloom", "init", study, "--data", data.resolve(), "--in-place", *flags)
