"""Running one stage on a worker that shares no folder with any other.

A stage is handed a commit and the few small files that a run changes, and it hands them back. Its
data comes from the DVC remote and goes there.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path

from filelock import FileLock

from eegloom.core.storage import atomic_write
from eegloom.corpus.splits import SPLITS_FILE
from eegloom.orchestration.commands import Dvc
from eegloom.orchestration.git import git
from eegloom.orchestration.graph import read_graph
from eegloom.study.params import PARAMS

LOCK = "dvc.lock"
HANDED_OVER = (LOCK, PARAMS, SPLITS_FILE)

_HERE = Path()
# One cache for all of a study's checkouts, and links to it, so that a corpus is on disk once.
_SHARED_CACHE = '[cache]\n    dir = ../../../cache\n    type = "reflink,hardlink,copy"\n'


def run_on_worker(
    stage: str, repository: str, commit: str, changes: Mapping[str, str], dvc: Dvc
) -> tuple[bool, dict[str, str]]:
    """Return whether the stage ran, and the changes after it.

    Each stage keeps its checkout, with its checkpoints, so that a retry resumes.
    """
    home = Path(os.environ.get("EEGLOOM_WORKSPACE") or "~/.cache/eegloom").expanduser().resolve()
    study = home / hashlib.sha256(repository.encode()).hexdigest()[:12]
    (checkout := study / "stages" / stage).mkdir(parents=True, exist_ok=True)
    with FileLock(f"{checkout}.lock"), chdir(checkout):
        git(_HERE, "init", "--quiet")
        git(_HERE, "fetch", "--quiet", "--prune", repository, "+refs/heads/*:refs/remotes/origin/*")
        git(_HERE, "checkout", "--quiet", "--force", "--detach", commit)
        git(_HERE, "clean", "--quiet", "--force", "-d")
        Path(".dvc/config.local").write_text(_SHARED_CACHE, encoding="utf-8")
        apply_changes(changes)
        # Without this pull, DVC would take whatever an earlier run left here for the inputs.
        if inputs := read_graph()[stage].stored_inputs:
            dvc("pull", "--force", *inputs)
        ran = dvc.reproduce(stage, "--single-item", "--pull")
        dvc("push", "--run-cache", stage)
        return ran, current_changes()


def current_changes() -> dict[str, str]:
    changed = (n for n in HANDED_OVER if git(_HERE, "status", "--porcelain", "--", n))
    return {name: Path(name).read_bytes().decode() for name in changed}


def apply_changes(changes: Mapping[str, str]) -> None:
    """Make the handed-over files those of the commit, but for `changes`."""
    for name in HANDED_OVER:
        if name in changes:
            with atomic_write(Path(name)) as draft:
                draft.write_bytes(changes[name].encode())
        else:
            git(_HERE, "checkout", "HEAD", "--", name, check=False)
