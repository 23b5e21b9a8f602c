"""Public recordings, from the folders as they come to a model."""

import json
import shutil

import numpy as np
import pytest

from eegloom.core.digest import digest
from tests.support import TINY, run, set_flags


def metrics(study, stage):
    return json.loads((study / f"outputs/metrics/{stage}.json").read_text())


@pytest.mark.usefixtures("offline")
def test_one_person_read_in_place_is_a_left_against_right_study(real, tmp_path):
    folder, study = real / "eegmmidb/S001", tmp_path / "study"
    before = digest(folder)
    settings = [
        "split.by=recording",
        "embedder.label=event",
        "preprocess.events={T1: left, T2: right}",
        "preprocess.store_as=float16",
        "embedder.trunks=[csp, evoked]",  # All of them take minutes on 64 channels.
    ]
    said = run(
        tmp_path,
        "eegloom",
        "init",
        study,
        "--data",
        folder,
        "--in-place",
        *set_flags(TINY + settings),
    )
    assert (
        "4 recordings of 1 person. Held out by recording: 2 in train, 1 in validation, 1 in test"
        in said
    )
    assert "Disk space: 0 bytes of recordings to copy" in said
    assert "held out by recording (15 test windows of 1 person)" in run(study, "dvc", "repro")
    assert (digest(folder), (study / "data").exists()) == (before, False)

    run(
        study,
        "eegloom",
        "embed",
        folder / "S001R12.edf",
        "--events",
        "--model",
        "outputs/model",
        "--out",
        tmp_path,
    )
    with np.load(tmp_path / "S001R12.npz") as saved:
        assert (len(saved["embeddings"]), set(saved["labels"])) == (15, {"left", "right"})


def test_three_datasets_train_one_tokenizer_with_figures_for_each(real, tmp_path):
    study, awkward = tmp_path / "study", "../<b>x</b>=1+1"
    for name, files in (
        ("eegmat", "Subject0[0-6]_2.edf"),
        ("muse", "subject10*_session1*"),
        ("eegmmidb", "*/*R01.edf"),
    ):
        (tmp_path / name).mkdir()
        for path in (real / name).glob(files):
            shutil.copy(path, tmp_path / name)
    shares = ["split.validation=0.3", "split.test=0.3"]
    said = run(tmp_path, "eegloom", "init", study, "--data", "eegmat", *set_flags(TINY + shares))
    assert "Subject00_2.edf: subject 00" in said
    run(
        study,
        "eegloom",
        "add",
        tmp_path / "muse",
        "--pattern",
        "subject{subject}_session{session}_*",
    )
    run(study, "eegloom", "add", tmp_path / "eegmmidb", "--dataset", awkward)
    assert "MLflow did not take" not in run(study, "dvc", "repro", "audit_codebook")

    sizes, audit = (metrics(study, stage)["datasets"] for stage in ("preprocess", "audit_codebook"))
    assert set(sizes) == set(audit) == {"eegmat", "muse", awkward}
    assert all(own["train"]["hours"] > 0 for own in sizes.values())
    assert len({own["amplitude_error"] for own in audit.values()}) == 3
    assert (
        len(json.loads((study / "outputs/tokenizer/tokenizer.json").read_text())["electrodes"])
        == 66
    )


def test_inspect_prints_the_documented_json(real, tmp_path):
    found = json.loads(
        run(tmp_path, "eegloom", "inspect", real / "eegmat/Subject00_2.edf", "--json")
    )
    assert (found["sampling_rate_hz"], found["segments_s"], found["warnings"]) == (
        500,
        [[0, 62]],
        [],
    )
    assert set(found["dropped"]) == {"EEG A2-A1", "ECG ECG"}
    assert list(found["rms_uv"]) == found["channels"]
    assert found["rms_uv"]["T7"] == pytest.approx(10, abs=5)
