"""The manual's examples, in its order, on a small simulated cohort with tiny models.

Blocks marked `console` need other hosts or take minutes, so only their commands are checked.
CI runs the README's own `make run` and `make test`.
"""

import json
import re
import shlex
import shutil
import sys
from itertools import pairwise

import httpx
import mne
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import eegloom
from eegloom.cli import app
from eegloom.datasets.experiments import EXPERIMENTS
from eegloom.orchestration.cluster.network import free_port
from eegloom.recordings.listing.manifest import read_manifest
from eegloom.study.params import apply_overrides
from eegloom.study.settings import Settings
from tests.cluster.servers import answers, started
from tests.manual import api_page
from tests.manual.commands import assert_commands_exist
from tests.support import ROOT, TINY, code_blocks, noise, run, set_flags, wait_for

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = f"""\
eegloom() {{
    if [ "$1" = init ]; then set -- "$@" {shlex.join(set_flags(TINY))}; fi
    python -m eegloom "$@"
}}
"""


def follow(page, folder):
    """Run a page's examples, and return what the last one said."""
    said = ""
    for language, code in code_blocks(page, "sh", "python"):
        command = (
            ["bash", "-ec", SMALL + code] if language == "sh" else [sys.executable, "-c", code]
        )
        said = run(folder, *command)
    return said


@pytest.fixture(scope="module")
def home(cohort, tmp_path_factory):
    """A folder with the files that the examples name."""
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(cohort, home / "recordings")
    shutil.copy(cohort / "sim000_session2_task.edf", home / "new.edf")
    return home


@pytest.fixture(scope="module")
def study(home):
    """The study of people in which the pages' examples run."""
    _, command = code_blocks(ROOT / "docs/using.md", "console")[0]
    run(home, "bash", "-ec", SMALL + command)
    return home / "people"


def test_the_readme_decodes_in_a_study_and_in_python(home):
    (home / "eegloom/.venv/bin").mkdir(parents=True)
    (home / "eegloom/.venv/bin/activate").touch()
    codes, info = np.resize([1, 2], 24), mne.create_info(["O1", "O2"], 100, "eeg")
    alpha = 30 * np.sin(np.arange(100) * 2 * np.pi / 10) * (codes == 2)[:, None, None]
    events = np.column_stack([np.arange(24) * 100, 0 * codes, codes])
    for day in (1, 2):
        microvolts = np.random.default_rng(day).normal(0, 10, (24, 2, 100)) + alpha
        mne.EpochsArray(microvolts / 1e6, info, events).save(home / f"day{day}-epo.fif")
    said = follow(PAGES[0], home / "eegloom")
    assert float(said.split()[-1]) > 0.9
    answers = pd.read_csv(home / "study/answers/new.csv")
    assert {"p_rest", "p_task", "predicted"} <= set(answers)


def test_embed_gives_a_vector_file_for_each_recording(study):
    run(study, "eegloom", "embed", "../recordings", "--model", "outputs/model", "--out", "all")
    assert len(list((study / "all").glob("*.npz"))) == 40


def test_the_api_reference_is_that_of_the_docstrings():
    assert api_page.PAGE.read_text() == api_page.page(), api_page.__doc__


def test_the_served_champion_gives_the_librarys_vectors(study):
    model, port = eegloom.load(study / "outputs/model"), free_port()
    windows = noise(2 * len(model.channels), 4, 250).reshape(2, -1, 1000).astype(np.float32)
    blocks = code_blocks(ROOT / "docs/using.md", "console")
    (command,) = (code for _, code in blocks if "models serve" in code)
    store, *words = shlex.split(command.splitlines()[0].replace("5002", str(port)))
    with started(study, *words, **dict([store.split("=")])):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"), "the model's server")
        body = {"inputs": windows.tolist(), "params": {"rate_hz": 250.0}}
        answer = httpx.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=60)
    expected = model.embed(windows, rate_hz=250, channels=model.channels).embeddings
    np.testing.assert_allclose(answer.json()["predictions"], expected, atol=1e-4)


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.stem)
def test_a_pages_examples_run_and_its_links_and_commands_exist(study, page):
    follow(page, study)
    text = page.read_text()
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists()
    assert_commands_exist(text)


def test_cross_validation_tests_everyone_once_and_a_rerun_trains_nothing(study):
    said = run(study, "eegloom", "crossvalidate", "--folds", 2)
    assert "Training 0 of 2 folds" in said, "the manual's example has run it"
    assert re.search(r"Fold 0 +Fold 1 +Pooled.*\n +eegloom( +[\d.]+%){3}", said)
    tested = [
        {row.subject for row in read_manifest(folder) if row.split == "test"}
        for folder in study.glob("crossvalidation/*/data")
    ]
    assert (list(map(len, tested)), len(set.union(*tested))) == ([5, 5], 10)
    result = json.loads((study / "crossvalidation/crossvalidation.json").read_text())
    each = [fold["model"]["top1"] for fold in result["folds"]]
    assert result["mean"]["model"]["top1"] == pytest.approx(np.mean(each))
    assert result["pooled"]["model"]["top1"] == pytest.approx(np.mean(each))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_worked_example_describes_the_experiment_that_it_simulates(name, tmp_path):
    blocks = code_blocks(ROOT / "docs/examples.md", "console")
    (code,) = (code for _, code in blocks if f"--experiment {name}" in code)
    small = ["--people", "1", "--seconds", "30"]
    assert (
        not CliRunner()
        .invoke(app, ["simulate", str(tmp_path), "--experiment", name, *small])
        .exit_code
    )
    assignments = [word for flag, word in pairwise(shlex.split(code)) if flag == "--set"]
    ours, right = (
        apply_overrides(Settings(), each) for each in (assignments, EXPERIMENTS[name].settings)
    )
    assert (ours.preprocess, ours.embedder.label) == (right.preprocess, right.embedder.label)
