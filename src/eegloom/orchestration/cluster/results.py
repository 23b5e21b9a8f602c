"""Pass a deployed run's results to users and to later runs, through git.

The results are one commit on a branch `results/<ID>`. Its parent is the commit that the run used.
"""

import tempfile
from pathlib import Path

from dvc.repo import Repo

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.corpus.splitting.assignment import SPLITS_FILE, merge_splits
from eegloom.orchestration.cluster.worker import HANDED_OVER, LOCK
from eegloom.orchestration.repository.git import commit, git, list_uncommitted
from eegloom.orchestration.repository.graph import dvc_errors
from eegloom.orchestration.repository.locks import lock_study
from eegloom.study.params import PARAMS, read_params

_RESULT_REFS = "refs/remotes/origin/results"


def continue_from_latest_results() -> None:
    """Take the latest run's dvc.lock and its people's splits, even if nobody has merged them."""
    if runs := _fetch_run_ids():
        _take_lock_and_splits(f"{_RESULT_REFS}/{runs[-1]}")


def publish_results(run: str) -> str:
    """Push the results under the ID `run`, and return that ID.

    If they equal the latest run's results, push nothing and return that run's ID.
    """
    commit(f"Record the results of run {run}", *HANDED_OVER, allow_empty=True)
    runs = _fetch_run_ids()
    if runs and not git("diff", "--name-only", "HEAD", f"{_RESULT_REFS}/{runs[-1]}"):
        return runs[-1]
    git("push", "--quiet", "origin", f"HEAD:refs/heads/results/{run}")
    return run


def take_results(run: str | None) -> None:
    """Bring the results of `run`, or of the latest run, into this checkout.

    This fast-forwards to the commit that the run used, commits the results, and pulls their data.
    """
    read_params()  # It raises a clear error outside a study.
    with lock_study():
        runs = _fetch_run_ids()
        if not runs:
            raise EegloomError("The git remote has no results yet. Has a deployed run finished?")
        run = run or runs[-1]
        if run not in runs:
            raise EegloomError(f"There are no results '{run}'. {suggest_spelling(run, runs)}")
        if edited := list_uncommitted(*HANDED_OVER):
            raise EegloomError(
                f"The results would overwrite these changes. Commit them first:\n{edited}"
            )
        results = f"{_RESULT_REFS}/{run}"
        run_start = f"{results}^"
        if git("rev-list", f"HEAD..{run_start}"):
            try:
                git("merge", "--quiet", "--ff-only", run_start)
            except EegloomError:
                raise EegloomError(
                    "The run had commits that this checkout lacks. Run `git pull` first."
                ) from None
        _take_lock_and_splits(results)
        if git("diff", "--name-only", run_start, results, "--", PARAMS):
            git("checkout", results, "--", PARAMS)
            log.info("The run overrode settings, so %s is now the run's.", PARAMS)
        commit(f"Take the results of run {run}", *HANDED_OVER)
        with dvc_errors(), Repo() as repo:
            repo.pull()
        log.info("This checkout has the results of run %s.", run)


def _fetch_run_ids() -> list[str]:
    """Fetch the results branches, and return their IDs, oldest first. An ID begins with a time."""
    git("fetch", "--quiet", "--prune", "origin", f"+refs/heads/results/*:{_RESULT_REFS}/*")
    return sorted(git("for-each-ref", "--format=%(refname:lstrip=4)", _RESULT_REFS).split())


def _take_lock_and_splits(results: str) -> None:
    """Replace dvc.lock with the one in the commit `results`, and merge that commit's splits."""
    git("checkout", results, "--", LOCK)
    with tempfile.TemporaryDirectory() as folder:
        run_splits = Path(folder) / SPLITS_FILE
        run_splits.write_text(git("show", f"{results}:{SPLITS_FILE}"), "utf-8")
        merge_splits(Path(SPLITS_FILE), run_splits)
