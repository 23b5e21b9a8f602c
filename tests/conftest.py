import os
import shutil
import warnings
from pathlib import Path

import edfio
import mne
import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

from eegloom.datasets.simulator import simulate_cohort
from eegloom.embedder.train import train_embedder
from eegloom.recordings.listing.manifest import Row, write_manifest
from eegloom.training.loop import Job
from tests.support import (
    RELEASE,
    ROOT,
    commit_all,
    corpora_of,
    noise,
    run,
    tiny_settings,
    train_model,
    unpack_commit,
    write_edf,
)

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# Test processes run side by side, and results are the same only for the same number of threads.
torch.set_num_threads(1)
threadpool_limits(1)
mne.set_log_level("error")
os.environ["OMP_NUM_THREADS"] = "1"
for role in ("AUTHOR", "COMMITTER"):
    os.environ |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "test@localhost"}
# A developer's own servers must not hear from the tests.
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "PREFECT_API_URL", "PREFECT_API_KEY"):
    os.environ.pop(name, None)
os.environ.pop("EEGLOOM_TRACKING", None)


@pytest.fixture
def offline(monkeypatch):
    """For tests that do not look at MLflow, which takes a third of a tiny study's time."""
    monkeypatch.setenv("EEGLOOM_TRACKING", "offline")


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    simulate_cohort(folder, people=10, seconds=12)
    return folder


@pytest.fixture(scope="session")
def corpora(cohort, tmp_path_factory):
    return corpora_of(cohort, tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def model(corpora, tmp_path_factory):
    return train_model(corpora, tmp_path_factory.mktemp("training"), tiny_settings())


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model.save(folder)
    return folder


@pytest.fixture(scope="session")
def real():
    if not (folder := os.environ.get("EEGLOOM_RECORDINGS")):
        pytest.skip("EEGLOOM_RECORDINGS does not name a folder of public recordings")
    return Path(folder)


@pytest.fixture(scope="session")
def braindecode():
    """It imports torchaudio, whose compiled library loads beside only some builds of torch."""
    with warnings.catch_warnings(action="ignore"):
        pytest.importorskip("braindecode.models", exc_type=(ImportError, OSError))


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The project as it was released. With its `src` as PYTHONPATH, a process runs that code."""
    return unpack_commit(RELEASE, tmp_path_factory.mktemp("release"))


@pytest.fixture
def trained(corpora, model, tmp_path):
    """Trains an embedder on the tiny model's tokenizer, and returns it with its state."""

    def train(*assignments, on=corpora, custom=None, hooks=()):
        settings = tiny_settings(*(f"embedder.{assignment}" for assignment in assignments))
        job = Job(tmp_path / "work", 0, settings.runtime, hooks)
        return train_embedder(
            on["train"], on["validation"], model.tokenizer, settings.embedder, job, custom
        )

    return train


@pytest.fixture
def checkout(tmp_path):
    """A copy of this repository."""
    folder = tmp_path / "checkout"
    for name in run(ROOT, "git", "ls-files", "-co", "--exclude-standard").splitlines():
        if (ROOT / name).exists() and name != "dvc.lock":
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run(folder, "git", "init", "--quiet")
    commit_all(folder)
    return folder


@pytest.fixture
def annotated(tmp_path):
    """Eight people with 12 s each, at two sites, with a label and the events T1 and T2."""
    folder = tmp_path / "annotated"
    events = [edfio.EdfAnnotation(1, 5, "T1"), edfio.EdfAnnotation(7, None, "T2")]
    rows = []
    for n in range(8):
        write_edf(folder / f"{n}.edf", noise(seed=n), annotations=events)
        labels = {"state": "ab"[n % 2], "age": str(20 + n)}
        rows.append(Row(path=f"{n}.edf", subject=str(n), dataset="xy"[n // 4], labels=labels))
    write_manifest(folder, rows)
    return folder
