"""The repository itself, as a pipeline."""

import ast
import compileall
import json

import grimp
import pytest
from ruamel.yaml import YAML

from tests.support import ROOT, run

STAGES = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
GRAPH = {name: stage for name, stage in STAGES.items() if "foreach" not in stage}
# These pass settings in and records out, and shape no output.
BOOKKEEPING = ("eegloom.study", "eegloom.tracking", "eegloom.orchestration")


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
    assert listed - {"orchestration", "study"} == needed


def test_only_validate_depends_on_the_test_people():
    readers = [name for name, stage in GRAPH.items() if "corpus/test" in " ".join(stage["deps"])]
    assert readers == ["validate"]


def test_embedder_code_outdates_the_last_two_stages_and_datasets_or_bytecode_none(checkout):
    (checkout / "data").mkdir()
    for stage in GRAPH.values():
        for output in (*stage["outs"], *stage["metrics"]):
            (checkout / output).parent.mkdir(parents=True, exist_ok=True)
            (checkout / output).touch()
    run(checkout, "dvc", "commit", "--force")
    assert compileall.compile_dir(checkout / "src", quiet=1)
    for name in ("embedder/train.py", "datasets/fetch.py", "datasets/simulator.py"):
        with (checkout / "src/eegloom" / name).open("a") as source:
            source.write("_CHANGED = True\n")
    outdated = json.loads(run(checkout, "dvc", "status", "--json"))
    assert sorted(outdated) == ["train_embedder", "validate"]
