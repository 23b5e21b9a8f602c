"""Studies and programs that the released code made and ran, taken over by today's code."""

import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mlflow import MlflowClient

import eegloom
from eegloom.corpus.store import Corpus
from eegloom.embedder.trunks import Trunk
from eegloom.study.params import override_file, read_params
from tests.manual.commands import assert_commands_exist
from tests.support import (
    STAGES,
    TINY,
    code_blocks,
    run,
    set_flags,
    stages_run,
    unpack_commit,
)

FIRST, LATEST = "b0d4caf", "681e9ed"
LACKED_SETTINGS = {
    FIRST: ("encoder.", *(f"evaluation.{name}" for name in ("folds", "eegnet", "depend", "fewer"))),
    LATEST: ("evaluation.folds",),
}
STUDIES = {
    FIRST: ["embedder.label=state", "embedder.int8=true", "embedder.int8_steps=3"],
    LATEST: [],
}
APPLY = ["../new.edf", "--model", "outputs/model"]
SAVE_VECTORS = '\nmodel.embed("../new.edf").save("mine.npz")'


class Loudness(torch.nn.Linear):
    """The first manual's trunk."""

    def __init__(self, channels):
        super().__init__(channels, 8)

    def forward(self, signals):
        return super().forward((signals.std(-1) + 1e-3).log())


class LatestLoudness(Trunk):
    def __init__(self, signal):
        super().__init__(signal)
        self.mix = Loudness(len(signal.channels))

    def forward(self, signals):
        return self.mix(signals)


@pytest.fixture(scope="module", params=STUDIES)
def released(request, cohort, tmp_path_factory):
    """A finished study, with what its commands and the manual's training program stored."""
    commit = request.param
    release = unpack_commit(commit, tmp_path_factory.mktemp("release"))
    home, old_code = tmp_path_factory.mktemp(commit), {"PYTHONPATH": str(release / "src")}
    shutil.copytree(cohort, home / "recordings")
    shutil.copy(cohort / "sim000_session2_task.edf", home / "new.edf")
    tiny = [setting for setting in TINY if not setting.startswith(LACKED_SETTINGS[commit])]
    flags, study = set_flags([*tiny, *STUDIES[commit]]), home / "study"
    run(home, "eegloom", "init", "study", "--data", "recordings", *flags, **old_code)
    run(study, "dvc", "repro", **old_code)
    stored = json.loads((study / "outputs/embedder/embedder.json").read_text())
    assert stored["version"] == {FIRST: 1, LATEST: 2}[commit]

    run(study, "eegloom", "embed", *APPLY, "--out", "torch", **old_code)
    engines = ["torch"]
    if (study / "outputs/model/embedder/int8").exists():
        run(study, "eegloom", "embed", *APPLY, "--int8", "--out", "int8", **old_code)
        engines.append("int8")
    run(study, "eegloom", "tokenize", *APPLY, "--out", "old_tokens", **old_code)
    enrol = ["../recordings", "--model", "outputs/model", "--gallery", "people.npz"]
    run(study, "eegloom", "enroll", *enrol, **old_code)
    ((_, program),) = code_blocks(release / "docs/models.md", "python")
    run(study, sys.executable, "-c", program + SAVE_VECTORS, **old_code)
    return SimpleNamespace(
        commit=commit, code=release, study=study, engines=engines, recording=home / "new.edf"
    )


def assert_same_vectors(model, recording, stored_file):
    embedded = model.embed(recording)
    with np.load(stored_file) as stored:
        assert embedded.model == stored["model"]
        for name in {"embeddings", "probabilities"} & set(stored):
            np.testing.assert_allclose(getattr(embedded, name), stored[name], atol=1e-4)


def follow_released_manual(release, study):
    """Run its examples of using and of training a model. They leave the study's outputs alone."""
    for name in ("mine", "work", "tables", "tokens"):
        shutil.rmtree(study / name, ignore_errors=True)
    examples = code_blocks(release / "docs/using.md", "sh", "python")
    for language, code in examples + code_blocks(release / "docs/models.md", "python"):
        run(study, *([sys.executable, "-c"] if language == "python" else ["bash", "-ec"]), code)


def test_the_commands_options_and_settings_of_the_released_manual_exist(tmp_path):
    release = unpack_commit(LATEST, tmp_path)
    pages = [release / "README.md", *release.glob("docs/*.md")]
    assert_commands_exist("".join(page.read_text() for page in pages))
    assert read_params(release / "params.yaml").embedder.label == "subject"


def people_by_split(study):
    folders = (study / "outputs/corpus").iterdir()
    return {folder.name: set(Corpus.open(folder).labels("subject")) for folder in folders}


def test_its_files_give_the_same_results_and_it_upgrades_and_runs(released, monkeypatch):
    study, recording = released.study, released.recording
    for engine in released.engines:
        model = eegloom.load(study / "outputs/model", engine=engine)
        assert_same_vectors(model, recording, study / engine / "new.npz")
    trunk = LatestLoudness if released.commit == LATEST else Loudness
    custom = eegloom.load(study / "mine", trunks={"loudness": trunk})
    assert_same_vectors(custom, recording, study / "mine.npz")
    tokenizer = eegloom.load(study / "outputs/tokenizer")
    tokens = eegloom.Tokens.load(study / "old_tokens/new.npz")
    np.testing.assert_array_equal(tokenizer.tokenize(recording).tokens, tokens.tokens)
    assert np.isfinite(tokenizer.decode(tokens).amplitude).all()
    assert "SIMULATED" in run(study, "eegloom", "summary")
    if released.commit == LATEST:
        follow_released_manual(released.code, study)

    split, ledger = people_by_split(study), (study / "splits.csv").read_text()
    for stage in ("preprocess", "train_embedder"):  # Each kind of stage has its own frame.
        assert "Run `eegloom upgrade`" in run(study, sys.executable, f"stages/{stage}.py", status=2)
    run(study, "eegloom", "upgrade")
    quick = {"evaluation.eegnet_steps": 0, "evaluation.folds": 0, "embedder.int8": False}
    override_file(study / "params.yaml", quick)
    assert set(stages_run(run(study, "dvc", "repro"))) >= set(STAGES)
    assert (people_by_split(study), (study / "splits.csv").read_text()) == (split, ledger)
    assert not stages_run(run(study, "dvc", "repro", "--single-item", *STAGES))

    monkeypatch.setenv("MLFLOW_TRACKING_URI", store := f"sqlite:///{study}/mlflow.db")
    versions = MlflowClient(store).search_model_versions("name = 'study'")
    assert sorted(int(version.version) for version in versions) == [1, 2]
    assert_same_vectors(eegloom.load("models:/study/1"), recording, study / "torch/new.npz")
    assert eegloom.load("models:/study@champion").embed(recording).clean.any()
