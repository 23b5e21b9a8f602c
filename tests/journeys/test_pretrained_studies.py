"""An encoder and someone's own network, through DVC offline, `sync`, the registry and `load`."""

import json
import re
import shutil

import numpy as np
import pytest

from eegloom.core.digest import digest
from tests.embedder.foreign.test_networks import MODULE
from tests.support import STAGES, TINY, run, set_flags, set_params


def stages_in(output):
    return re.findall(r"Running stage '(.+)'", output)


def metrics(study, stage):
    return json.loads((study / f"outputs/metrics/{stage}.json").read_text())


@pytest.fixture(scope="module")
def first(cohort, tmp_path_factory):
    study = tmp_path_factory.mktemp("studies") / "first"
    own = [
        "encoder.steps=6",
        "embedder.label=state",
        "embedder.trunks=[encoder, mine]",
        "embedder.networks={mine: {module: 'mylab:Power', rate_hz: 100}}",
        "evaluation.rivals={other: {module: 'mylab:Power'}}",
        "evaluation.rival_steps=4",
        "evaluation.fewer_channels_windows=20",
    ]
    (study.parent / "mylab.py").write_text(MODULE)
    run(study.parent, "eegloom", "init", study, "--data", cohort, *set_flags([*TINY, *own]))
    said = run(study, "dvc", "repro", EEGLOOM_TRACKING="offline")
    assert stages_in(said) == STAGES
    assert not (study / "mlflow.db").exists()
    run(study, "eegloom", "sync")
    assert re.search(r"Without pretraining .*\n(.*\n)*  other .*\n(.*\n)*Pretraining ", said)
    return study


def test_the_report_shows_the_twin_the_rival_and_another_cap(first):
    page = (first / "outputs/report.html").read_text()
    for text in ("Without pretraining", "<td>other</td>", "With another cap", "encoder for 6"):
        assert text in page


def test_the_registered_model_imports_its_module_only_if_allowed(first, cohort, tmp_path):
    file = cohort / "sim000_session1_rest.edf"
    command = ["eegloom", "predict", file, "--model", "models:/first@champion", "--out", tmp_path]
    assert "--trust-code" in run(first, *command, status=2)
    run(first, *command, EEGLOOM_TRUST_CODE="1")
    in_torch = np.load(tmp_path / f"{file.stem}.npz")["probabilities"]
    run(first, *command, "--trust-code", "--onnx")
    in_onnx = np.load(tmp_path / f"{file.stem}.npz")["probabilities"]
    np.testing.assert_allclose(in_onnx, in_torch, atol=1e-3)


@pytest.mark.usefixtures("offline")
def test_a_change_to_the_module_retrains_the_embedder(first, tmp_path):
    study = shutil.copytree(first, tmp_path / "first")
    assert stages_in(run(study, "dvc", "repro")) == ["check_sources@all"]
    (study / "mylab.py").write_text(MODULE.replace("filters=4", "filters=5"))
    said = run(study, "dvc", "repro", "train_embedder")
    assert stages_in(said) == ["check_sources@all", "train_embedder"]


@pytest.mark.usefixtures("offline")
def test_a_study_reuses_an_encoder_and_follows_it(first, tmp_path):
    study = shutil.copytree(first, tmp_path / "first")
    source = shutil.copytree(first / "outputs/model", tmp_path / "model")

    def pretrain():
        said = run(study, "dvc", "repro", "pretrain_encoder")
        return "pretrain_encoder" in stages_in(said)

    set_params(study, "encoder.from=models:/first@champion", "encoder.steps=0")
    assert pretrain()
    assert digest(study / "outputs/encoder") == digest(first / "outputs/encoder")
    assert metrics(study, "pretrain_encoder")["steps"] == 0

    set_params(study, "encoder.from=../model", "encoder.steps=2")
    assert pretrain()
    shutil.rmtree(source / "encoder")
    shutil.copytree(study / "outputs/encoder", source / "encoder")
    assert not pretrain(), "it is the study's own"
    (source / "encoder/notes.txt").write_text("It is another one now.")
    assert pretrain()


def test_without_an_encoder_its_stage_imports_nothing_slow(first, tmp_path):
    study = shutil.copytree(first, tmp_path / "first")
    set_params(study, "encoder.steps=0")
    said = run(study, "python", "-X", "importtime", "stages/pretrain_encoder.py")
    assert not re.search(r"\| +(torch|mlflow|dvc|mne|sklearn)$", said, re.MULTILINE)
    assert metrics(study, "pretrain_encoder") == {"simulated": True, "steps": 0}
