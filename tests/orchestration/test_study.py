"""One small study, taken through its life with the real DVC and MLflow."""

import csv
import json
import re
import shutil
import subprocess
import sys
import urllib.request

import mlflow
import numpy as np
import pytest

import eegloom
from eegloom.core.digest import digest
from eegloom.core.processes import process_tree
from eegloom.corpus.store import Corpus
from eegloom.datasets.simulator import simulate_cohort
from eegloom.embedder.train import train_embedder
from eegloom.evaluation.report.verdict import give_verdict, list_caveats
from eegloom.evaluation.results import read_json
from eegloom.orchestration.cluster.network import free_port
from eegloom.orchestration.repository.outdated import describe_outdated_result
from eegloom.recordings.listing.manifest import read_manifest, write_manifest
from eegloom.training.loop import Job
from tests.support import (
    BUSY_STAGES,
    STAGES,
    TINY,
    commit_all,
    noise,
    run,
    scorecard,
    set_flags,
    set_params,
    stages_run,
    tiny_settings,
    validated,
)


@pytest.fixture(scope="module")
def first_run(cohort, tmp_path_factory):
    study = tmp_path_factory.mktemp("studies") / "my study"
    run(study.parent, "eegloom", "init", study, "--data", cohort, *set_flags(TINY))
    said = run(study, "dvc", "repro")
    commit_all(study)
    return study, said


@pytest.fixture
def study(first_run):
    """To look at only."""
    return first_run[0]


@pytest.fixture
def copy(study, tmp_path):
    return shutil.copytree(study, tmp_path / "copy")


def client_of(study):
    uri = f"sqlite:///{study / 'mlflow.db'}"
    return mlflow.MlflowClient(uri, uri)


def test_a_run_ends_with_the_result_beside_its_baseline_and_a_second_runs_nothing(first_run):
    study, said = first_run
    assert stages_run(said) == STAGES
    assert re.search(r"Equal error rate.*\n +eegloom +[\d.]+%.*\n +Log spectra +[\d.]+%", said)
    assert "validation: 1 person," in said
    assert re.findall(r"Warning: (.{28})", said) == ["The codebook is undertrained"]
    assert stages_run(run(study, "dvc", "repro")) == []


def test_the_pipeline_gives_the_model_that_the_library_gives(study, model_folder):
    assert digest(study / "outputs/model") == digest(model_folder)


def test_every_table_and_setting_file_from_simulated_data_says_so(study):
    files = [p for p in (study / "outputs").rglob("*") if p.suffix in (".json", ".csv")]
    files = [p for p in files if p.name != "labels.json"]  # It opens only with its signals.json.
    assert len(files) > 12
    for path in files:
        assert re.search(r'"simulated": true|,simulated\n.*,True\n', path.read_text()), path


def test_dvc_shows_metrics_and_plots(study, tmp_path):
    assert "baseline.equal_error_rate" in run(study, "dvc", "metrics", "show")
    assert "WARNING" not in run(study, "dvc", "plots", "show", "--out", tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert (page.count("<img"), page.count("vegaEmbed(")) == (9, 4)


def test_the_parent_run_and_the_model_version_say_what_was_found_and_on_what(study):
    client, reported = client_of(study), read_json(study / "outputs/metrics/validate.json")
    (parent,) = client.search_runs(["1"], "tags.`eegloom.pipeline_run` LIKE '%'")
    error = reported["model"]["equal_error_rate"]
    assert parent.info.run_name == f"subject: {error:.1%} equal error rate (simulated)"
    assert parent.data.metrics["equal_error_rate"] == error
    description = parent.data.tags["mlflow.note.content"]
    assert description.startswith(give_verdict(scorecard(reported)).text)
    assert client.get_model_version("my-study", 1).description == description
    (data,) = client.get_run(parent.info.run_id).inputs.dataset_inputs
    assert data.dataset.name == "simulated-clinic, simulated-lab"
    assert f"md5: {data.dataset.digest}" in (study / "data.dvc").read_text()
    memory = client.get_metric_history(parent.info.run_id, "system/stage_memory_megabytes")
    assert len(memory) >= len(BUSY_STAGES)


def test_mlflow_has_a_parent_with_a_child_for_each_stage(study):
    client = client_of(study)
    runs = client.search_runs([client.get_experiment_by_name("my-study").experiment_id])
    children = {r.info.run_name: r for r in runs if "mlflow.parentRunId" in r.data.tags}
    (parent,) = (r for r in runs if r.info.run_name not in STAGES)
    assert {r.data.tags["mlflow.parentRunId"] for r in children.values()} == {parent.info.run_id}
    assert {r.info.status for r in runs} == {"FINISHED"}
    assert sorted(children) == sorted(BUSY_STAGES)

    tokenizer, lock = children["pretrain_tokenizer"], (study / "dvc.lock").read_text()
    curve = client.get_metric_history(tokenizer.info.run_id, "training/loss")
    assert [point.step for point in curve] == [4, 8, 12]
    by_group = client.get_metric_history(
        tokenizer.info.run_id, "validation/dataset/simulated-lab/loss"
    )
    assert [point.step for point in by_group] == [0, 12]
    assert tokenizer.data.params["tokenizer.codes"] == "32"
    assert tokenizer.data.tags["dvc.deps.outputs/corpus/train/signals"] in lock
    assert parent.data.tags["dvc.outs.outputs/model"] in lock
    assert parent.data.tags["mlflow.source.git.commit"] in run(study, "git", "rev-list", "HEAD")
    assert parent.data.tags["simulated"] == "true"
    reported = json.loads((study / "outputs/metrics/validate.json").read_text())
    assert parent.data.metrics["validate.model.top1"] == reported["model"]["top1"]
    assert "report.html" in [
        a.path for a in client.list_artifacts(children["validate"].info.run_id)
    ]
    assert "usage.png" in [
        a.path for a in client.list_artifacts(children["audit_codebook"].info.run_id)
    ]


def test_the_champion_loads_by_its_uri(study, model, monkeypatch):
    monkeypatch.chdir(study / "outputs")
    windows = noise(2 * len(model.channels), 4).reshape(2, -1, 800).astype(np.float32)
    given = {"rate_hz": 200, "channels": model.channels}
    expected = model.embed(windows, **given).embeddings
    champion = eegloom.load("models:/my-study@champion", device="cpu")
    np.testing.assert_array_equal(champion.embed(windows, **given).embeddings, expected)
    with pytest.raises(eegloom.EegloomError, match="Cannot fetch models:/other@champion"):
        eegloom.load("models:/other@champion")


def test_the_report_is_one_page_with_the_verdict_first_and_its_origin_last(study):
    page = (study / "outputs/report.html").read_text()
    assert re.findall("<h2>(.*)</h2>", page) == [
        "Beside the baselines",
        "What the model relies on",
        "Data quality",
        "Training",
        "Codebook audit",
        "Errors and scores",
        "Map of the embeddings",
        "Results by dataset",
        "Results by person",
        "How to reproduce this",
    ]
    assert "baseline" in page.split('class="verdict')[1].split("<h2>")[0]
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert run(study, "git", "rev-parse", "HEAD~").strip() in page
    assert re.search(r"md5: (\S+)", (study / "data.dvc").read_text())[1] in page
    assert "The recordings are simulated" in page


def test_ui_serves_the_studys_runs_on_loopback(study):
    port = free_port()
    command = [sys.executable, "-m", "eegloom", "ui", "--port", str(port), "--no-browser"]
    with process_tree(command, cwd=study, stderr=subprocess.PIPE) as ui, ui.stderr:
        announced = next(line for line in ui.stderr if "MLflow is at" in line)
        address = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get?experiment_id=1"
        with urllib.request.urlopen(address) as answer:
            assert json.load(answer)["experiment"]["name"] == "my-study"
    assert f"127.0.0.1:{port}/#/experiments/1/runs" in announced


def test_an_experiment_on_an_embedder_setting_reruns_the_last_two_stages(copy):
    said = run(copy, "dvc", "exp", "run", "--name", "longer", "-S", "embedder.steps=8")
    assert stages_run(said) == STAGES[-2:]
    assert json.loads((copy / "outputs/metrics/train_embedder.json").read_text())["steps"] == 8
    (parent,) = client_of(copy).search_runs(["1"], "run_name = 'longer'")
    assert (parent.data.params["embedder.steps"], parent.data.params["tokenizer.codes"]) == (
        "8",
        "32",
    )


def test_a_finished_runs_losses_can_be_grouped_anew(study, tmp_path):
    run(
        study,
        "eegloom",
        "curves",
        "train_embedder",
        "--by",
        "state",
        "--out",
        tmp_path / "state.csv",
    )
    with (tmp_path / "state.csv").open() as file:
        rows = [(row["step"], row["group"], row["windows"]) for row in csv.DictReader(file)]
    assert rows == [(step, state, "12") for step in "06" for state in ("rest", "task")]


@pytest.mark.usefixtures("offline")
def test_a_reused_tokenizer_that_saw_test_people_is_called_out(study, cohort, tmp_path):
    data = shutil.copytree(cohort, tmp_path / "data")
    tested = [
        line.split(",")[2] for line in (study / "splits.csv").read_text().split() if "train" in line
    ][:2]
    # Under other names, so that only their signals give them away.
    changes = [
        {"dataset": "other", "split": "test" * (row.subject in tested)}
        for row in read_manifest(data)
    ]
    write_manifest(
        data, [r.model_copy(update=c) for r, c in zip(read_manifest(data), changes, strict=True)]
    )
    reuse = [f"tokenizer.from={study / 'outputs/model'}", "tokenizer.steps=0", "tokenizer.levels=2"]
    run(tmp_path, "eegloom", "init", "small", "--data", data, *set_flags(TINY + reuse))
    run(tmp_path / "small", "dvc", "repro", "pretrain_tokenizer")
    outputs = tmp_path / "small/outputs"
    model = eegloom.load(outputs / "tokenizer")
    corpora = {folder.name: Corpus.open(folder) for folder in outputs.glob("corpus/*")}
    settings = tiny_settings("embedder.trunks=[tokenizer]").embedder
    embedder, _ = train_embedder(
        corpora["train"], corpora["validation"], model.tokenizer, settings, Job()
    )
    caveats = list_caveats(scorecard(validated(model, embedder, corpora).metrics))
    assert "pretrained on 2 of the test people" in " ".join(caveats)
    assert not json.loads((study / "outputs/metrics/validate.json").read_text())[
        "people_seen_in_pretraining"
    ]


def test_runtime_settings_outdate_nothing_and_evaluation_settings_only_the_last_stage(copy):
    set_params(copy, "runtime.workers=7", "runtime.processes=2", "tracking.name=other")
    assert json.loads(run(copy, "dvc", "status", "--json")) == {}
    set_params(copy, "evaluation.groups=[state]")
    assert list(json.loads(run(copy, "dvc", "status", "--json"))) == ["validate"]


def test_a_result_is_not_shown_once_its_settings_or_recordings_have_changed(copy, monkeypatch):
    monkeypatch.chdir(copy)
    set_params(copy, "runtime.workers=7")
    (copy / "pins/corpus.sha256").write_text("newer")
    shutil.rmtree(copy / "outputs/corpus")
    assert describe_outdated_result() is None
    set_params(copy, "embedder.label=state", "preprocess.events={go: go}")
    said = run(copy, "eegloom", "summary", status=2)
    assert "changed: embedder.label, preprocess.events.go. Run `dvc repro`" in said
    assert "%" not in said
    set_params(copy, "embedder.label=subject", "preprocess.events={}")
    write_manifest(copy / "data", read_manifest(copy / "data")[1:])
    assert "changed: data. Run" in describe_outdated_result()


@pytest.mark.usefixtures("offline")
def test_new_labels_and_events_refilter_nothing_and_retrain_no_tokenizer(copy, tmp_path):
    def rerun_and_list_trial_starts():
        said = run(copy, "dvc", "repro", "pretrain_tokenizer")
        assert stages_run(said) == ["preprocess"]
        assert "Preprocessed 0 recordings, and took 40 from the cache" in said
        return set(Corpus.open(copy / "outputs/corpus/train").trials().table["start_s"])

    def relabel(row):
        state = row.labels["state"].replace("rest", "idle")
        labels = row.labels | {"state": state, "room": f"room-{row.session}"}
        return row.model_copy(update={"labels": labels, "events": "events.tsv"})

    (copy / "data/events.tsv").write_text("onset\ttrial_type\n2\tgo\n")
    write_manifest(copy / "data", [relabel(row) for row in read_manifest(copy / "data")])
    set_params(copy, "preprocess.events={go: go}", "embedder.label=room")
    assert rerun_and_list_trial_starts() == {2}
    set_params(copy, "preprocess.event_offset_s=0.5")
    assert rerun_and_list_trial_starts() == {2.5}
    assert "out of date" in run(copy, "eegloom", "summary", status=2)

    out = tmp_path / "curves.csv"
    run(copy, "eegloom", "curves", "pretrain_tokenizer", "--by=state", "--by=room", "--out", out)
    with out.open() as file:
        groups = {(row["group"], row["windows"]) for row in csv.DictReader(file)}
    assert groups == {(name, "12") for name in ("idle", "task", "room-1", "room-2")}


def test_a_fresh_clone_pulls_the_recordings_and_the_checkpoints(copy, tmp_path):
    run(copy, "dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    commit_all(copy)
    run(copy, "dvc", "push")
    run(tmp_path, "git", "clone", copy, "clone")
    run(tmp_path / "clone", "dvc", "pull")
    for folder in ("data", "outputs"):
        assert digest(tmp_path / "clone" / folder) == digest(copy / folder)
    assert stages_run(run(tmp_path / "clone", "dvc", "repro")) == []


def test_new_test_people_are_versioned_and_retrain_nothing(copy, tmp_path):
    simulate_cohort(new := tmp_path / "new", people=2, seconds=12, seed=1)
    changes = {"dataset": "new", "split": "test"}
    write_manifest(new, [row.model_copy(update=changes) for row in read_manifest(new)])
    before, splits = digest(new), (copy / "splits.csv").read_text()
    assert "Added 8 recordings" in run(copy, "eegloom", "add", new)
    assert run(copy, "git", "status", "--porcelain") == ""
    said = run(copy, "dvc", "repro")
    assert stages_run(said) == ["preprocess", "validate"]
    assert "Preprocessed 8 recordings, and took 40 from the cache" in said
    assert json.loads((copy / "outputs/metrics/validate.json").read_text())["people"] == 4
    assert (digest(new), (copy / "splits.csv").read_text()[: len(splits)]) == (before, splits)
    assert len(client_of(copy).search_model_versions()) == 1, "the same model is no new version"


def test_the_audit_keeps_its_evidence_and_the_embedder_obeys_it(copy):
    set_params(copy, "audit.min_perplexity_share=1", "embedder.trunks=[auto, tokenizer]")
    said = run(copy, "dvc", "repro", status=255)
    assert stages_run(said) == STAGES[2:5]
    assert "set embedder.allow_collapsed_codebook" in said
    assert json.loads((copy / "outputs/metrics/audit_codebook.json").read_text())["collapsed"]
    assert len(client_of(copy).search_runs(["1"], "status = 'FAILED'")) == 2


def test_other_code_than_the_pinned_is_refused_until_the_study_is_upgraded(copy):
    (copy / "pins/corpus.sha256").write_text("older")
    commit_all(copy)
    assert "Run `eegloom upgrade`" in run(copy, "dvc", "repro", status=255)
    run(copy, "eegloom", "upgrade")
    assert stages_run(run(copy, "dvc", "repro")) == []


def test_curves_overwrite_only_curves(copy):
    curves = ["eegloom", "curves", "train_embedder", "--by", "state", "--out"]
    (copy / "old.csv").write_text("step,column,group,loss,windows,simulated\n")
    run(copy, *curves, "old.csv")
    manifest = (copy / "data/recordings.csv").read_bytes()
    assert "did not write it" in run(copy, *curves, "data/recordings.csv", status=2)
    assert (copy / "data/recordings.csv").read_bytes() == manifest


def test_sync_notices_a_deleted_store_and_its_advice_mends_that(copy):
    run(copy, "eegloom", "sync")
    (copy / "mlflow.db").unlink()
    advice = re.search(r"`(dvc .*)`", run(copy, "eegloom", "sync", status=2))[1]
    run(copy, "bash", "-c", f"ulimit -n 256 && {advice}")
    assert client_of(copy).get_model_version_by_alias("my-study", "champion")
