"""Simulated experiments by the command line, with every trunk in ONNX Runtime and in int8."""

import json
import shlex

import numpy as np
import pytest

from tests.support import TINY, run, set_flags

pytestmark = pytest.mark.usefixtures("offline")


def run_study(folder, experiment, *assignments, sizes=()):
    said = run(folder, "eegloom", "simulate", "data", "--experiment", experiment, *sizes)
    described = shlex.split(said.partition("describe it:")[2])
    flags = set_flags([*TINY, "preprocess.channels=[Cz, Pz, O1, T3]", *assignments])
    run(folder, "eegloom", "init", "study", "--data", "data", *described, *flags)
    said = run(folder / "study", "dvc", "repro")
    return said, json.loads((folder / "study/outputs/metrics/validate.json").read_text())


def embed(folder, name, *flags):
    model = "--model", "study/outputs/model"
    run(folder, "eegloom", "embed", f"data/{name}.edf", *model, "--out", "out", *flags)
    return dict(np.load(folder / f"out/{name}.npz"))


def test_all_trunks_for_trials_run_in_onnx_and_in_int8(tmp_path):
    int8 = "embedder.int8=true", "embedder.int8_steps=2", "embedder.steps=8"
    said, metrics = run_study(
        tmp_path, "evoked", *int8, "embedder.effort=best", sizes=["--people=8", "--seconds=60"]
    )
    assert "Guessing would reach 0.500" in said
    assert metrics["int8"]["auroc"] == pytest.approx(metrics["model"]["auroc"], abs=0.03)
    report = (tmp_path / "study/outputs/report.html").read_text()
    assert all(f"<td>{name}</td>" in report for name in ("waveform", "compact", "ERP covariances"))
    exact, exported = (embed(tmp_path, "sim000_evoked", "--events", *f) for f in ([], ["--onnx"]))
    np.testing.assert_allclose(exported["embeddings"], exact["embeddings"], atol=5e-3)


def test_an_age_is_a_value_even_if_the_codebook_has_collapsed(tmp_path):
    changes = "audit.min_perplexity_share=1", "embedder.trunks=[amplitude, compact]"
    said, metrics = run_study(tmp_path, "age", *changes, sizes=["--people=30", "--seconds=16"])
    assert "'age' is taken as a target of value" in said
    assert "With one answer for each person" in said
    assert metrics["model"]["mean_absolute_error"] < metrics["chance_level"]
    assert "One answer for each person" in (tmp_path / "study/outputs/report.html").read_text()
    assert embed(tmp_path, "sim000_age", "--onnx")["predicted"].shape == (4,)
