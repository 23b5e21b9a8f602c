"""The repository itself: as a pipeline, as a wheel, and as a git URL."""

import ast
import shutil
import sysconfig
import venv

import grimp
import pytest
from ruamel.yaml import YAML

from eegloom.core.digest import digest
from eegloom.study.params import render
from tests.support import ROOT, TINY, commit_all, run, set_flags, stages_run, tiny_settings

GRAPH = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
# These pass settings in and records out, and shape no output.
BOOKKEEPING = ("eegloom.study", "eegloom.tracking", "eegloom.orchestration")


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    for name in run(ROOT, "git", "ls-files", "-co", "--exclude-standard").splitlines():
        if (ROOT / name).exists() and name != "dvc.lock":
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run(folder, "git", "init", "--quiet")
    commit_all(folder)
    return folder


@pytest.mark.parametrize("stage", GRAPH)
def test_a_stage_depends_on_all_the_code_it_imports(stage):
    imports, waiting, reached = grimp.build_graph("eegloom", cache_dir=None), set(), set()
    for node in ast.walk(ast.parse((ROOT / f"stages/{stage}.py").read_text())):
        if isinstance(node, ast.ImportFrom):
            waiting |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    waiting = (waiting & imports.modules) - {"eegloom"}
    while waiting:
        if not (module := waiting.pop()).startswith(BOOKKEEPING) and module not in reached:
            reached.add(module)
            waiting |= imports.find_modules_directly_imported_by(module)
    needed = {module.split(".")[1] for module in reached}
    listed = {
        d.split("/")[2].removesuffix(".py") for d in GRAPH[stage]["deps"] if d.startswith("src/")
    }
    assert listed - {"orchestration"} == needed


def test_only_validate_depends_on_the_test_people():
    readers = [name for name, stage in GRAPH.items() if "outputs/corpus/test" in stage["deps"]]
    assert readers == ["validate"]


def test_a_change_to_embedder_code_reruns_the_last_two_stages(checkout, cohort):
    shutil.copytree(cohort, checkout / "data")
    (checkout / "params.yaml").write_text(render(tiny_settings()))
    (checkout / "splits.csv").write_text("by,dataset,value,split\n")
    as_a_user = {"PYTHONPATH": str(checkout / "src"), "PYTHONDONTWRITEBYTECODE": ""}
    assert stages_run(run(checkout, "dvc", "repro", **as_a_user)) == list(GRAPH)
    assert list((checkout / "src").rglob("__pycache__"))
    with (checkout / "src/eegloom/embedder/trunks.py").open("a") as source:
        source.write("_ENERGY_FLOOR = 1e-3\n")
    assert stages_run(run(checkout, "dvc", "repro", **as_a_user)) == ["train_embedder", "validate"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_makes_and_runs_a_study(
    checkout, cohort, model_folder, tmp_path, source
):
    # The new environment borrows this one's libraries, but not its editable eegloom.
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python, offline = (
        tmp_path / "env/bin/python",
        ["--no-deps", "--no-build-isolation", "--no-index"],
    )
    package = f"git+{checkout.as_uri()}"
    if source == "wheel":
        run(tmp_path, "pip", "wheel", checkout, *offline)
        (package,) = tmp_path.glob("*.whl")
    run(tmp_path, "pip", "install", "--ignore-installed", package, *offline, python=python)
    shutil.rmtree(checkout)

    run(tmp_path, tmp_path / "env/bin/eegloom", "init", "study", "--data", cohort, *set_flags(TINY))
    run(tmp_path / "study", "dvc", "repro", python=python)
    assert digest(site / "eegloom/pipeline/stages", "*.py") == digest(ROOT / "stages", "*.py")
    assert digest(tmp_path / "study/outputs/model") == digest(model_folder)
