"""A deployed run's results: one commit on a `results/<ID>` branch, above the commit that it ran."""

import tempfile
from pathlib import Path

from dvc.repo import Repo

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.corpus.splits import SPLITS_FILE, merge_splits
from eegloom.orchestration.git import commit, git
from eegloom.orchestration.graph import dvc_errors
from eegloom.orchestration.worker import HANDED_OVER, LOCK
from eegloom.study.params import PARAMS, read_params

_HERE = Path()
_FETCHED = "refs/remotes/origin/results"


def continue_from_latest_results() -> None:
    """Take what the last run made and whom it placed, whether or not anyone has merged it."""
    if runs := _fetch_runs():
        _take_lock_and_ledger(f"{_FETCHED}/{runs[-1]}")


def publish_results(run: str) -> str:
    """Push the results, and return their ID: the last run's, if they are the same."""
    commit(_HERE, f"Record the results of run {run}", *HANDED_OVER, allow_empty=True)
    for latest in _fetch_runs()[-1:]:
        if not git(_HERE, "diff", "--name-only", "HEAD", f"{_FETCHED}/{latest}"):
            return latest
    git(_HERE, "push", "--quiet", "origin", f"HEAD:refs/heads/results/{run}")
    return run


def take_results(run: str | None) -> None:
    """Merge the commit that the run began from, commit its results, and pull their data."""
    read_params()
    if not (runs := _fetch_runs()):
        raise EegloomError("The git remote has no results yet. Has a deployed run finished?")
    if (run := run or runs[-1]) not in runs:
        raise EegloomError(f"There are no results '{run}'. {suggest_spelling(run, runs)}")
    if edited := git(_HERE, "status", "--porcelain", "--", *HANDED_OVER):
        raise EegloomError(
            f"The results would overwrite these changes. Commit them first:\n{edited}"
        )
    results = f"{_FETCHED}/{run}"
    if git(_HERE, "rev-list", f"HEAD..{results}^"):
        try:
            git(_HERE, "merge", "--quiet", "--ff-only", f"{results}^")
        except EegloomError:
            raise EegloomError(
                "The run had commits that this checkout lacks. Run `git pull` first."
            ) from None
    _take_lock_and_ledger(results)
    if git(_HERE, "diff", "--name-only", f"{results}^", results, "--", PARAMS):
        git(_HERE, "checkout", results, "--", PARAMS)
        log.info("The run overrode settings, so %s is now the run's.", PARAMS)
    commit(_HERE, f"Take the results of run {run}", *HANDED_OVER)
    with dvc_errors(), Repo() as repo:
        repo.pull()
    log.info("This checkout has the results of run %s.", run)


def _fetch_runs() -> list[str]:
    """Oldest first, as an ID begins with its time."""
    git(_HERE, "fetch", "--quiet", "--prune", "origin", f"+refs/heads/results/*:{_FETCHED}/*")
    return sorted(git(_HERE, "for-each-ref", "--format=%(refname:lstrip=4)", _FETCHED).split())


def _take_lock_and_ledger(results: str) -> None:
    git(_HERE, "checkout", results, "--", LOCK)
    with tempfile.TemporaryDirectory() as folder:
        (theirs := Path(folder) / SPLITS_FILE).write_text(
            git(_HERE, "show", f"{results}:{SPLITS_FILE}"), "utf-8"
        )
        merge_splits(Path(SPLITS_FILE), theirs)
