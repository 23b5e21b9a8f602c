import shutil
import sys

import numpy as np

from tests.support import run


def test_embed_and_tokenize_write_the_documented_arrays(model, model_folder, cohort, tmp_path):
    path = cohort / "sim000_session1_rest.edf"
    for command in ("embed", "tokenize"):
        said = run(tmp_path, "eegloom", command, path, "--model", model_folder, "--out", command)
        assert "simulated" in said
    with np.load(tmp_path / f"embed/{path.stem}.npz") as saved:
        assert set(saved) == {"embeddings", "start_s", "clean", "labels", "simulated", "version"}
        np.testing.assert_allclose(saved["embeddings"], model.embed(path).embeddings, atol=1e-4)
    with np.load(tmp_path / f"tokenize/{path.stem}.npz") as saved:
        assert saved["tokens"].shape == (3, len(saved["channels"]), 4, 1)
        assert saved["simulated"]


def test_a_bad_file_is_named_and_stops_no_other(model_folder, cohort, tmp_path):
    good = cohort / "sim001_session1_rest.edf"
    said = run(
        tmp_path,
        "eegloom",
        "embed",
        "no.edf",
        good,
        "--model",
        model_folder,
        "--out",
        ".",
        status=2,
    )
    assert "no.edf: there is no such file" in said
    assert (tmp_path / f"{good.stem}.npz").exists()


def test_equal_stems_never_overwrite_each_other(model_folder, cohort, tmp_path):
    first = cohort / "sim001_session1_rest.edf"
    second = shutil.copyfile(cohort / "sim003_session1_rest.edf", tmp_path / first.name)
    said = run(
        tmp_path, "eegloom", "embed", first, second, "--model", model_folder, "--out", "o", status=2
    )
    assert "overwrite" in said
    assert not (tmp_path / "o").exists()


def test_help_imports_no_heavy_library(tmp_path):
    imports = run(tmp_path, sys.executable, "-X", "importtime", "-m", "eegloom", "--help")
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "mlflow", "dvc", "prefect", "scipy", "numpy"}
