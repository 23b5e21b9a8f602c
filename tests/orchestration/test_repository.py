import os
import sys
from pathlib import Path

import pytest

from eegloom import EegloomError
from eegloom.datasets.simulator import simulate_cohort
from eegloom.orchestration.repository import add_recordings, create_study
from eegloom.recordings.manifest import read_manifest
from eegloom.study.params import read_params
from tests.support import noise, run, write_edf


def test_without_data_a_study_gets_the_simulated_cohort_even_with_no_git_identity(
    tmp_path, monkeypatch
):
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.delenv(f"GIT_{name}")
    said = run(tmp_path, "eegloom", "init", "study", GIT_CONFIG_GLOBAL=str(tmp_path / "none"))
    assert "simulated" in said
    assert len(list((tmp_path / "study/data").glob("*.edf"))) == 240
    assert read_params(tmp_path / "study/params.yaml").tokenizer.codes == 256
    assert "data.dvc" in run(tmp_path / "study", "git", "ls-files").split()
    assert run(tmp_path / "study", "git", "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "Too few people"),
        ({"assignments": ["embedder.label=stat"]}, "Did you mean 'state'"),
        ({"assignments": ["embedder.enrol_by=sesion"]}, "enrol_by.*Did you mean 'session'"),
        ({"assignments": ["evaluation.groups=[stat]"]}, "evaluation.groups.*mean 'state'"),
        ({"assignments": ["embedder.parts.haed={}"]}, "Did you mean 'head'"),
        ({"assignments": ["embedder.losses={SupconLoss: {}}"]}, "Did you mean 'SupConLoss'"),
        ({"preset_name": "cpuu"}, "Did you mean 'cpu'"),
        ({"assignments": ["data.path=../elsewhere"]}, "outside the study"),
    ],
)
def test_a_refused_study_leaves_nothing_behind(tmp_path, changes, message):
    simulate_cohort(tmp_path / "few", people=2, seconds=4)
    arguments = {"data": tmp_path / "few", "preset_name": None, "assignments": []} | changes
    with pytest.raises(EegloomError, match=message):
        create_study(tmp_path / "study", **arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["few"]


def test_a_folder_with_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(EegloomError, match="not empty"):
        create_study(tmp_path, data=None, preset_name=None, assignments=[])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["years of work"]


def test_add_reads_names_by_the_studys_pattern(tmp_path):
    for name, people in (("first", "abcdef"), ("later", "g")):
        for person in people:
            write_edf(tmp_path / name / f"night_{person}.edf", noise())
    create_study(tmp_path / "study", data=tmp_path / "first", pattern="night_{subject}.edf")
    add_recordings(tmp_path / "study", tmp_path / "later", None, None)
    assert read_manifest(tmp_path / "study/data")[-1].subject == "g"


def test_the_advice_to_run_a_study_works_where_the_environment_is_not_activated(tmp_path, cohort):
    bare = os.pathsep.join(
        folder for folder in os.get_exec_path() if Path(folder) != Path(sys.executable).parent
    )
    typed = [sys.executable, "-m", "eegloom", "init", "my study", "--data", cohort]
    advice = run(tmp_path, "env", f"PATH={bare}", *typed).partition("is ready: ")[2]
    checked = advice.replace("dvc repro", "python -c 'import eegloom' && dvc stage list")
    assert "validate" in run(tmp_path, "env", f"PATH={bare}", "bash", "-c", checked)
