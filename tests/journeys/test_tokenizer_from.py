"""`tokenizer.from` as a dependency by content, with the real DVC and the embedded registry."""

import json
import re
import shutil
from contextlib import chdir

import mlflow
import pytest

from eegloom.core.digest import digest
from eegloom.orchestration.cluster.dvc_process import Dvc
from eegloom.orchestration.cluster.worker import apply_changes, current_changes, run_on_worker
from eegloom.orchestration.repository.graph import already_made, read_graph
from eegloom.tracking.store import follow_moved_study
from tests.support import (
    TINY,
    commit_all,
    run,
    set_flags,
    set_params,
    tiny_settings,
    train_model,
)

CHECK, PRETRAIN = "check_sources@all", "pretrain_tokenizer"


@pytest.fixture(scope="module")
def other_model(corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    train_model(corpora, folder / "work", tiny_settings("seed=1")).save(folder / "model")
    return folder / "model"


@pytest.fixture(scope="module")
def preprocessed(cohort, tmp_path_factory):
    study = tmp_path_factory.mktemp("studies") / "lab"
    run(study.parent, "eegloom", "init", study, "--data", cohort, *set_flags(TINY))
    run(study, "dvc", "repro", "preprocess")
    commit_all(study)
    return study


@pytest.fixture
def study(preprocessed, tmp_path):
    return shutil.copytree(preprocessed, tmp_path / "lab")


def stages_in(output):
    return re.findall(r"Running stage '(.+)'", output)


def pretrain(study):
    return stages_in(run(study, "dvc", "repro", PRETRAIN))


def replace(folder, by):
    shutil.rmtree(folder)
    shutil.copytree(by, folder)


@pytest.mark.usefixtures("offline")
def test_pretraining_follows_the_tokenizer_in_a_folder(study, model_folder, other_model, tmp_path):
    source = shutil.copytree(model_folder, tmp_path / "earlier")
    said = run(study, "dvc", "exp", "run", "-S", "tokenizer.from=../earlier", PRETRAIN)
    assert stages_in(said) == [PRETRAIN]
    first = digest(study / "outputs/tokenizer")

    replace(source / "embedder", other_model / "embedder")
    (source / "tokenizer/.DS_Store").write_text("Someone looked at the folder.")
    assert pretrain(study) == [CHECK]

    replace(source, other_model)
    assert pretrain(study) == [CHECK, PRETRAIN]
    assert digest(study / "outputs/tokenizer") != first

    commit_all(study)
    shutil.rmtree(source)
    said = run(study, "dvc", "repro", PRETRAIN)
    assert (stages_in(said), "Cannot check tokenizer.from" in said) == ([CHECK], True)
    assert run(study, "git", "status", "--porcelain") == ""

    set_params(study, "tokenizer.steps=11")
    assert "holds no tokenizer or model" in run(study, "dvc", "repro", PRETRAIN, status=255)

    set_params(study, "tokenizer.from=null")
    assert pretrain(study) == [CHECK, PRETRAIN]
    assert pretrain(study) == []
    assert json.loads(run(study, "dvc", "status", "--json", PRETRAIN)) == {}


def test_pretraining_follows_an_alias_but_not_to_its_own_result(study, model_folder, other_model):
    def make_champion(folder):
        elsewhere = client.create_run("1").info
        client.log_artifacts(elsewhere.run_id, folder, "model/artifacts/model")
        new = client.create_model_version(
            "lab", f"{elsewhere.artifact_uri}/model", elsewhere.run_id
        )
        client.set_registered_model_alias("lab", "champion", new.version)

    uri = f"sqlite:///{study / 'mlflow.db'}"
    client = mlflow.MlflowClient(uri, uri)
    follow_moved_study(study / "mlflow.db")
    client.create_registered_model("lab")
    make_champion(model_folder)
    set_params(study, "tokenizer.from=models:/lab@champion")
    assert stages_in(run(study, "dvc", "repro"))[0] == PRETRAIN

    client.set_registered_model_alias("lab", "champion", "2")
    said = run(study, "dvc", "repro")
    assert stages_in(said) == [CHECK]
    assert "now holds this study's own tokenizer" in said

    make_champion(other_model)
    assert pretrain(study) == [CHECK, PRETRAIN]


@pytest.mark.usefixtures("offline")
def test_workers_follow_it_too(study, model_folder, other_model, tmp_path, monkeypatch):
    source = shutil.copytree(model_folder, tmp_path / "earlier")
    monkeypatch.setenv("EEGLOOM_WORKSPACE", str(tmp_path / "worker"))
    set_params(study, f"tokenizer.from={source}")
    run(study, "dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    commit_all(study)
    run(study, "dvc", "push", "preprocess")
    commit = run(study, "git", "rev-parse", "HEAD").strip()

    def run_as_the_flow_does():
        ran = []
        with chdir(study):
            for name in read_graph():
                if name in (CHECK, PRETRAIN) and not already_made(name):
                    dvc = Dvc(print, {})
                    did_run, changes = run_on_worker(
                        name, str(study), commit, current_changes(), dvc
                    )
                    apply_changes(changes)
                    ran.append((name, did_run))
        return ran

    assert run_as_the_flow_does() == [(PRETRAIN, True)]
    assert run_as_the_flow_does() == [(CHECK, True)]
    replace(source, other_model)
    assert run_as_the_flow_does() == [(CHECK, True), (PRETRAIN, True)]
