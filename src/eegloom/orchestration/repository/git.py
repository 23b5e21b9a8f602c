"""The few git commands that a study needs."""

import subprocess
from pathlib import Path

from eegloom.core.errors import EegloomError


def git(*arguments: str, folder: Path = Path(), check: bool = True) -> str:
    """Run git, and return what it prints. With `check=False`, a failure gives no text."""
    try:
        result = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, encoding="utf-8"
        )
    except FileNotFoundError:
        raise EegloomError("git is not installed, and a study is a git repository.") from None
    if result.returncode == 0:
        return result.stdout.strip()
    if check:
        command = " ".join(arguments)
        raise EegloomError(f"`git {command}` failed in {folder}: {result.stderr.strip()}")
    return ""


def list_uncommitted(*paths: str, folder: Path = Path()) -> str:
    """Return a line for each file within `paths` that differs from the last commit's."""
    return git("status", "--porcelain", "--", *paths, folder=folder)


def commit(message: str, *paths: str, folder: Path = Path(), allow_empty: bool = False) -> None:
    """Commit `paths` alone, if they changed. A machine with no git identity commits as eegloom."""
    git("add", "--", *paths, folder=folder)
    if not allow_empty and not list_uncommitted(*paths, folder=folder):
        return
    identity = []
    for key, fallback in (("user.name", "eegloom"), ("user.email", "eegloom@localhost")):
        if not git("config", key, folder=folder, check=False):
            identity += ["-c", f"{key}={fallback}"]
    options = "--quiet", "--allow-empty", "--message", message
    git(*identity, "commit", *options, "--", *paths, folder=folder)
