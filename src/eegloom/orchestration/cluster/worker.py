"""Running one stage on a worker that shares no folder with any other.

A stage receives a commit and the few small files that a run changes, and returns those files. It
pulls its inputs from the DVC remote, and pushes its outputs there.
"""

import os
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path

from dvc.config import Config
from filelock import FileLock

from eegloom.core.digest import hash_text
from eegloom.core.storage import write_file
from eegloom.corpus.splitting.assignment import SPLITS_FILE
from eegloom.orchestration.cluster.dvc_process import Dvc
from eegloom.orchestration.repository.git import git, list_uncommitted
from eegloom.orchestration.repository.graph import dvc_errors, read_graph
from eegloom.study.params import PARAMS
from eegloom.study.sources_file import SOURCES_FILE

LOCK = "dvc.lock"
HANDED_OVER = (LOCK, PARAMS, SPLITS_FILE, SOURCES_FILE)


def run_on_worker(
    stage: str, repository: str, commit: str, changes: Mapping[str, str], dvc: Dvc
) -> tuple[bool, dict[str, str]]:
    """Run a stage at a commit, and return whether it ran and the changed files after it.

    `changes` holds the text of each handed-over file that differs from the commit's. Each stage
    keeps its checkout, with its checkpoints, so that a retry resumes.
    """
    home = Path(os.environ.get("EEGLOOM_WORKSPACE") or "~/.cache/eegloom").expanduser().resolve()
    study = home / hash_text(repository, 12)
    checkout = study / "stages" / stage
    checkout.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{checkout}.lock"), chdir(checkout):
        git("init", "--quiet")
        git("fetch", "--quiet", "--prune", repository, "+refs/heads/*:refs/remotes/origin/*")
        git("checkout", "--quiet", "--force", "--detach", commit)
        git("clean", "--quiet", "--force", "-d")
        _share_cache(study / "cache")
        apply_changes(changes)
        node = read_graph()[stage]
        # Without this pull, DVC would take whatever an earlier run left here for the inputs.
        if node.stored_inputs:
            dvc("pull", "--force", *node.stored_inputs)
        ran = dvc.reproduce(stage, "--single-item", "--pull")
        if node.stored_outputs:
            dvc("push", "--run-cache", stage)
        return ran, current_changes()


def current_changes() -> dict[str, str]:
    """Return the text of each handed-over file that differs from the commit's."""
    changed = filter(list_uncommitted, HANDED_OVER)
    return {name: Path(name).read_bytes().decode() for name in changed}


def apply_changes(changes: Mapping[str, str]) -> None:
    """Write the files in `changes`, and reset the other handed-over files to the commit's."""
    for name in HANDED_OVER:
        if name in changes:
            write_file(Path(name), changes[name])
        else:
            git("checkout", "HEAD", "--", name, check=False)


def _share_cache(cache: Path) -> None:
    """Use one cache for all of a study's checkouts, with links, so that a corpus is on disk once.

    The rest of .dvc/config.local stays, as it may hold a remote's credentials.
    """
    with dvc_errors(), Config.from_cwd().edit("local") as config:
        config["cache"].update(dir=str(cache), type="reflink,hardlink,copy")
