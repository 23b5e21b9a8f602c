import shutil

import pytest
from filelock import FileLock

from tests.support import TINY, commit_all, run, set_flags

# Long enough to be killed half way, with a checkpoint at each step.
KILLABLE = [
    *TINY,
    "tokenizer.steps=160",
    "tokenizer.validate_every=30",
    "embedder.steps=100",
    "embedder.validate_every=15",
    "runtime.checkpoint_every_s=0",
]


@pytest.fixture(scope="session")
def new_study(cohort, tmp_path_factory):
    """Not run yet."""
    study = tmp_path_factory.mktemp("new") / "lab"
    run(study.parent, "eegloom", "init", study, "--data", cohort, *set_flags(KILLABLE))
    return study


@pytest.fixture(scope="session")
def plain(new_study, tmp_path_factory, worker_id):
    """The same study after an undisturbed `dvc repro`, made once for all test processes."""
    own = tmp_path_factory.getbasetemp()
    home = (own if worker_id == "master" else own.parent) / "plain"
    with FileLock(home.with_suffix(".lock")):
        if not (home / "done").exists():
            shutil.copytree(new_study, home / "lab")
            run(home / "lab", "dvc", "repro")
            commit_all(home / "lab")
            (home / "done").touch()
    return home / "lab"
