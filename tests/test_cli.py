import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from eegloom import EegloomError, Gallery, Model
from eegloom.cli import app
from tests.support import noise, run, sine, write_edf

REST = "sim000_session1_rest.edf"


@pytest.fixture
def eegloom(model_folder, tmp_path, monkeypatch):
    """Return a function that runs a command with the tiny model and returns what it prints."""
    monkeypatch.chdir(tmp_path)

    def invoke(*words):
        arguments = [*map(str, words), "--model", str(model_folder)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return invoke


def test_embed_and_tokenize_write_the_documented_arrays(eegloom, model, cohort):
    for command in ("embed", "tokenize"):
        eegloom(command, cohort / REST, "--out", command)
    documented = "embeddings", "start_s", "clean"
    with np.load("embed/sim000_session1_rest.npz") as saved:
        assert set(saved) == {*documented, "labels", "model", "simulated", "version"}
        np.testing.assert_allclose(
            saved["embeddings"], model.embed(cohort / REST).embeddings, atol=1e-4
        )
    with np.load("tokenize/sim000_session1_rest.npz") as saved:
        assert saved["tokens"].shape == (3, len(saved["channels"]), 4, 1)
        assert saved["simulated"]


@pytest.mark.parametrize(("kind", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_a_folder_becomes_tables_in_the_same_subfolders(
    eegloom, model, cohort, tmp_path, kind, read
):
    for name in "ab":
        (tmp_path / "in" / name).mkdir(parents=True)
        shutil.copy(cohort / REST, tmp_path / "in" / name / "x.edf")
    eegloom("embed", "in", "--out", "out", "--format", kind, "--stride", 2)
    table, expected = read(f"out/b/x.{kind}"), model.embed(cohort / REST, stride_s=2)
    assert table["start_s"].tolist() == [0, 2, 4, 6, 8]
    np.testing.assert_allclose(table.filter(regex=r"^e\d"), expected.embeddings, atol=1e-4)
    assert (tmp_path / f"out/a/x.{kind}").exists()


def test_predict_sends_a_model_of_people_to_identify(eegloom, cohort):
    with pytest.raises(EegloomError, match="eegloom identify"):
        eegloom("predict", cohort / REST, "--out", "answers")


def test_a_bad_file_is_named_and_stops_no_other(model_folder, cohort, tmp_path):
    options = ["--model", model_folder, "--out", "."]
    output = run(tmp_path, "eegloom", "embed", "no.edf", cohort / REST, *options, status=2)
    assert "no.edf: there is no such file" in output
    assert "simulated" in output
    assert (tmp_path / "sim000_session1_rest.npz").exists()


def test_results_overwrite_neither_each_other_nor_a_users_file(eegloom, cohort, tmp_path):
    with pytest.raises(EegloomError, match="overwrite each other"):
        eegloom("embed", cohort / REST, shutil.copy(cohort / REST, tmp_path), "--out", "o")
    for _ in range(2):
        eegloom("embed", REST, "--out", ".", "--format", "csv")
    (tmp_path / REST).with_suffix(".csv").write_text("onset,value\n1,a\n")
    with pytest.raises(EegloomError, match="Results would overwrite"):
        eegloom("embed", REST, "--out", ".", "--format", "csv")
    assert not (tmp_path / "o").exists()
    eegloom("embed", REST, "--out", "both")
    with pytest.raises(EegloomError, match="Results would overwrite"):
        eegloom("tokenize", REST, "--out", "both")
    with pytest.raises(EegloomError, match="takes a folder"):
        eegloom("embed", REST, "--out", "vectors.csv")


def test_enrolled_people_are_identified_and_searched(eegloom, model, tmp_path):
    def write_person(name, hz, seed):
        mixing = np.random.default_rng(hz).normal(size=(len(model.channels), 1))
        signal = noise(len(model.channels), seed=seed) + mixing * sine(hz, 200, 12)
        return write_edf(tmp_path / name, signal, model.channels)

    gallery = ["--gallery", "g.npz"]
    write_person("known/a.edf", 6, 0)
    write_person("known/b.edf", 25, 1)
    eegloom("enroll", "known/a.edf", "known/b.edf", "--pattern", "{subject}.edf", *gallery)
    eegloom("enroll", "known/a.edf", *gallery)
    with pytest.raises(EegloomError, match="Did you mean 'subject'"):
        eegloom("enroll", "known", "--pattern", "{subject}.edf", "--label", "subjet", *gallery)
    new = [write_person(f"{hz}.edf", hz, seed=hz) for hz in (25, 6, 60)]
    *known, stranger = (
        a["score"] for a in json.loads(eegloom("identify", *new, *gallery, "--json"))
    )
    strict = [*gallery, "--threshold", (min(known) + stranger) / 2]
    answers = json.loads(eegloom("identify", *new, *strict, "--json"))
    assert [answer["name"] for answer in answers] == ["b", "a", None]
    assert "60.edf: unknown" in eegloom("identify", new[2], *strict)
    eegloom("enroll", new[2], "--name", "c", *gallery)
    assert "60.edf: c" in eegloom("identify", new[2], *gallery)

    matches = json.loads(eegloom("search", new[2], "--start", 4, "--top", 2, *gallery, "--json"))
    assert sorted((match["label"], match["start_s"]) for match in matches) == [("c", 0), ("c", 8)]
    assert len(eegloom("search", new[2], "--windows", 2).splitlines()) == 1


def test_some_files_of_a_folder_get_the_labels_that_it_lists(eegloom, model, cohort, tmp_path):
    signal = noise(len(model.channels))
    write_edf(tmp_path / "bids/sub-05/eeg/sub-05_task-rest_eeg.edf", signal, model.channels)
    (tmp_path / "bids/dataset_description.json").write_text("{}")
    write_edf(tmp_path / "Subject12_1.edf", signal, model.channels)
    eegloom("enroll", cohort / REST, "Subject12_1.edf", "--gallery", "people.npz")
    eegloom("enroll", "bids/sub-05", "--label", "task", "--gallery", "tasks.npz")
    people, tasks = (Gallery.load(name, model).labels for name in ("people.npz", "tasks.npz"))
    assert (people, tasks) == (["12", "simulated-clinic/sim000"], ["rest"])


def test_enrolling_reports_reused_and_changed_labels(eegloom, cohort, caplog):
    caplog.set_level("INFO", "eegloom")
    for file, name in ((REST, "a"), ("sim001_session1_rest.edf", "a"), (REST, "b")):
        eegloom("enroll", cohort / file, "--name", name, "--gallery", "g.npz")
    assert "taken to be the same: a." in caplog.text
    assert f"{REST} was a, and is now b." in caplog.text


def test_only_a_model_of_classes_identifies_with_no_gallery(eegloom, model, trained, cohort):
    with pytest.raises(EegloomError, match="needs --gallery"):
        eegloom("identify", cohort / REST)
    state_model = Model.bundle(model.tokenizer, trained("label=state")[0])
    state_model.save("states")
    arguments = ["identify", str(cohort / REST), "--model", "states", "--json"]
    (answer,) = json.loads(CliRunner().invoke(app, arguments).stdout)
    expected = state_model.embed(cohort / REST)
    means = dict(zip(expected.classes, expected.probabilities.mean(0), strict=True))
    assert answer["score"] == pytest.approx(means[answer["name"]]) == max(means.values())


def test_every_command_has_help_with_an_example_of_its_own_options():
    for name, command in get_command(app).commands.items():
        options = {option for parameter in command.params for option in parameter.opts}
        assert f"eegloom {name}" in command.epilog
        assert {word for word in command.epilog.split() if word.startswith("--")} <= options
        assert command.help
        assert all(parameter.help for parameter in command.params)


def test_help_imports_no_heavy_library(tmp_path):
    imports = run(tmp_path, sys.executable, "-X", "importtime", "-m", "eegloom", "--help")
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "mlflow", "dvc", "prefect", "scipy", "numpy"}


@pytest.mark.parametrize("kind", ["npz", "csv", "parquet"])
def test_a_result_is_overwritten_only_for_its_own_recording(eegloom, cohort, tmp_path, kind):
    def embed(folder, source):
        (tmp_path / folder).mkdir(exist_ok=True)
        shutil.copy(cohort / source, tmp_path / folder / "rest.edf")
        eegloom("embed", f"{folder}/rest.edf", "--out", "out", "--format", kind)
        return (tmp_path / f"out/rest.{kind}").read_bytes()

    first = embed("a", REST)
    with pytest.raises(EegloomError, match=r"results of other recordings(?s:.*)for b/rest\.edf"):
        embed("b", "sim001_session1_rest.edf")
    assert (tmp_path / f"out/rest.{kind}").read_bytes() == first
    assert embed("moved", REST) != embed("moved", "sim000_session2_rest.edf")


def test_two_commands_that_enroll_at_once_both_count(model, model_folder, cohort, tmp_path):
    def enroll(person):
        files = sorted(cohort.glob(f"sim00{person}_*.edf"))
        options = ["--model", model_folder, "--gallery", "new/g.npz", "--name", person]
        run(tmp_path, "eegloom", "enroll", *files, *options)

    with ThreadPoolExecutor() as pool:
        list(pool.map(enroll, "01"))
    assert Gallery.load(tmp_path / "new/g.npz", model).labels == ["0", "1"]


def test_a_gallery_keeps_to_the_filter_that_it_was_made_with(eegloom, cohort):
    narrow = ["--gallery", "g.npz", "--set", "low_pass_hz=20"]
    eegloom("enroll", cohort / REST, "--name", "first", *narrow)
    assert "first" in eegloom("identify", cohort / REST, *narrow)
    with pytest.raises(EegloomError, match="another filter"):
        eegloom("identify", cohort / REST, *narrow[:2])
