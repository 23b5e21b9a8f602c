import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from dvc.repo import Repo
from dvc.rwlock import rwlock

from eegloom import EegloomError
from eegloom.datasets.simulator import simulate_cohort
from eegloom.orchestration.repository.studies import add_recordings, create_study
from eegloom.orchestration.repository.upgrade import upgrade_study
from eegloom.recordings.listing.manifest import read_manifest
from eegloom.study.params import read_params
from eegloom.study.sources_file import read_source_hashes
from tests.support import ROOT, commit_all, noise, run, write_edf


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


@pytest.fixture
def nights(tmp_path, monkeypatch):
    """A study of the folder `first`, beside two more folders."""
    for name, people in (("first", "abcdef"), ("later", "g"), ("last", "h")):
        for person in people:
            write_edf(tmp_path / name / f"night_{person}.edf", noise(seed=ord(person)))
    create_study(tmp_path / "study", data=tmp_path / "first", pattern="night_{subject}.edf")
    monkeypatch.chdir(tmp_path / "study")
    return tmp_path / "study"


def test_two_adds_at_once_lose_nothing_and_read_names_by_the_studys_pattern(nights):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: run(nights, "eegloom", "add", f"../{name}"), ["later", "last"]))
    assert sorted(row.subject for row in read_manifest(nights / "data")) == list("abcdefgh")
    assert len((nights / "splits.csv").read_text().splitlines()) == 9
    assert "nfiles: 9" in run(nights, "git", "show", "HEAD:data.dvc")
    assert run(nights, "git", "status", "--porcelain") == ""


def test_add_changes_nothing_while_a_stage_reads_the_recordings(nights):
    with (
        Repo(str(nights)) as repo,
        rwlock(repo.tmp_dir, repo.fs, "dvc repro", [str(nights / "data")], [], hardlink=False),
        pytest.raises(EegloomError, match="busy"),
    ):
        add_recordings(nights.parent / "later", None, None, None)
    assert len(read_manifest(nights / "data")) == 6


def test_excluding_a_person_takes_effect_even_if_their_split_becomes_too_small(nights):
    folder = nights.parent / "first"
    (folder / "recordings.csv").write_text("path,subject,exclude\nnight_a.edf,a,yes\n")
    add_recordings(folder, None, None, None)
    assert [row.subject for row in read_manifest(nights / "data") if row.exclude] == ["a"]


def test_the_advice_to_run_a_study_works_where_the_environment_is_not_activated(tmp_path, cohort):
    bare = os.pathsep.join(
        folder for folder in os.get_exec_path() if Path(folder) != Path(sys.executable).parent
    )
    typed = [sys.executable, "-m", "eegloom", "init", "my study", "--data", cohort]
    advice = run(tmp_path, "env", f"PATH={bare}", *typed).partition("is ready: ")[2]
    checked = advice.replace("dvc repro", "python -c 'import eegloom' && dvc stage list")
    assert "validate" in run(tmp_path, "env", f"PATH={bare}", "bash", "-c", checked)


@pytest.fixture
def older_study(tmp_path, cohort, monkeypatch):
    """It has a pin that no stage needs, lacks a setting, and has a file for tokenizer.from."""
    study = tmp_path / "study"
    create_study(study, data=cohort)
    (study / "pins/gone.py.sha256").write_text("older")
    (study / "tokenizer-from.yaml").write_text("from_hashes: {tokenizer: abc.dir}")
    (study / "stages/check_from.py").touch()
    params = (study / "params.yaml").read_text().replace("seed: 0", "seed: 7  # Mine.")
    (study / "params.yaml").write_text(params.replace("  resamples: 200\n", ""))
    commit_all(study)
    monkeypatch.chdir(study)
    return study


def test_an_upgrade_commits_new_settings_and_files_and_removes_stale_pins(older_study):
    upgrade_study()
    changes = run(older_study, "git", "show", "--name-status", "--format=").splitlines()
    deleted = ["pins/gone.py.sha256", "stages/check_from.py", "tokenizer-from.yaml"]
    assert set(changes) == {"M\tparams.yaml", "M\tsources.yaml", *(f"D\t{n}" for n in deleted)}
    assert read_source_hashes(older_study)["tokenizer_from"] == "abc.dir"
    assert run(older_study, "git", "status", "--porcelain") == ""
    params = (older_study / "params.yaml").read_text()
    assert ("seed: 7  # Mine." in params, "  resamples: 200\n" in params) == (True, True)


def test_an_upgrade_neither_commits_nor_overwrites_what_the_user_is_editing(older_study):
    with (older_study / "params.yaml").open("a") as params:
        params.write("# Not ready yet.\n")
    upgrade_study()
    assert "+# Not ready yet." in run(older_study, "git", "diff", "params.yaml")
    (older_study / "stages/validate.py").write_text("print('mine')")
    with pytest.raises(EegloomError, match=r"Commit them first:\n.*stages/validate\.py"):
        upgrade_study()


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.fixture
def newer_pipeline(tmp_path, monkeypatch):
    """Install a copy of the pipeline's files, which a test can then change as a release would."""
    folder = tmp_path / "installed"
    for name in ("stages", "flows"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("dvc.yaml", ".dvcignore", "prefect.yaml"):
        shutil.copy(ROOT / name, folder)
    monkeypatch.setattr("eegloom.study.pipeline.pipeline_folder", lambda: folder)
    return folder


@pytest.mark.parametrize("has_originals", [True, False])
def test_every_upgrade_keeps_the_users_committed_changes(
    older_study, newer_pipeline, has_originals
):
    if not has_originals:
        (older_study / "pins/originals.json").unlink()
    edit(older_study / "dvc.yaml", "pool: eegloom-gpu", "pool: big-gpu")
    edit(older_study / "stages/validate.py", "\nfrom ", "\n# Mine.\nfrom ")
    edit(older_study / ".dvcignore", "__pycache__", "*.bak\n__pycache__")
    commit_all(older_study)
    for old, new in (("# The pipeline", "# Two"), ("# Two", "# Two"), ("# Two", "# Three")):
        edit(newer_pipeline / "dvc.yaml", old, new)
        upgrade_study()
        if new != old:
            run(older_study, "git", "revert", "--no-edit", "HEAD")
            upgrade_study()
        graph = (older_study / "dvc.yaml").read_text()
        assert (graph.startswith(new), "pool: big-gpu" in graph) == (True, True)
    assert "# Mine." in (older_study / "stages/validate.py").read_text()
    assert "*.bak" in (older_study / ".dvcignore").read_text()
    assert run(older_study, "git", "status", "--porcelain") == ""


def test_a_change_that_clashes_stops_the_upgrade_and_is_shown(older_study, newer_pipeline):
    edit(older_study / "dvc.yaml", "pool: eegloom-gpu", "pool: big-gpu")
    commit_all(older_study)
    edit(newer_pipeline / "dvc.yaml", "pool: eegloom-gpu", "pool: renamed")
    with pytest.raises(EegloomError, match=r"(?s)\+    meta: \{pool: big-gpu\}.*--overwrite"):
        upgrade_study()
    assert run(older_study, "git", "status", "--porcelain") == ""
    upgrade_study(overwrite=True)
    assert "pool: renamed" in (older_study / "dvc.yaml").read_text()


def test_names_with_two_readings_stop_init_and_add_and_leave_nothing_behind(tmp_path, monkeypatch):
    for n, name in enumerate(("ann", "bob", "cy", "di", "ed", "flo")):
        write_edf(tmp_path / f"first/{name}1.edf", noise(seed=n))
    study = tmp_path / "study"
    create_study(study, data=tmp_path / "first")
    monkeypatch.chdir(study)
    write_edf(tmp_path / "later/ann2.edf", noise(seed=9))
    with pytest.raises(EegloomError, match="already have this person, given ann2 and its ann1"):
        add_recordings(tmp_path / "later", None, None, None)
    assert run(study, "git", "status", "--porcelain") == ""
    assert len(read_manifest(study / "data")) == 6

    shutil.move(tmp_path / "later/ann2.edf", tmp_path / "first")
    for in_place in (False, True):
        with pytest.raises(EegloomError, match=r"6 people .* '\{subject:letters\}\{session\}.edf'"):
            create_study(tmp_path / "other", data=tmp_path / "first", in_place=in_place)
        assert not (tmp_path / "other").exists()


def test_init_and_add_join_a_table_of_people_and_keep_no_names(tmp_path, caplog, monkeypatch):
    data, study, later = tmp_path / "data", tmp_path / "study", tmp_path / "ages.csv"
    for person in range(1, 8):
        write_edf(data / f"ID0{person}.edf", noise(seed=person))
    lines = "".join(f"id0{n},Doe,{'ab'[n % 2]}\n" for n in (1, 2, 3, 4, 5, 6, 9))
    (data / "Participants.csv").write_text("Patient ID,Surname,Diagnosis\n" + lines)
    create_study(study, data=data, assignments=["embedder.label=diagnosis"])
    assert "no labels from it: ID07." in caplog.text
    assert "match no recording: id09 (line 8 of Participants.csv)." in caplog.text
    assert "not understood" not in caplog.text
    assert not any(b"Doe" in file.read_bytes() for file in (study / "data").glob("*.csv"))

    monkeypatch.chdir(study)
    later.write_text("subject,age\nID02,61\n")
    add_recordings(data, None, None, later)
    labels = [row.labels for row in read_manifest(study / "data")]
    assert labels[:2] == [{"diagnosis": "b"}, {"diagnosis": "a", "age": "61"}]
    with pytest.raises(EegloomError, match=r"Put the table there as participants\.csv"):
        create_study(tmp_path / "other", data=data, participants=later, in_place=True)
    later.write_text("subject,age\nnobody,61\n")
    with pytest.raises(EegloomError, match="none of the recordings' subjects"):
        add_recordings(data, None, None, later)


def test_init_names_the_files_that_it_leaves_out(tmp_path, caplog):
    for person in range(6):
        write_edf(tmp_path / f"data/s{person}.edf", noise(seed=person))
    (tmp_path / "data/s6.xyz").write_text("?")
    create_study(tmp_path / "study", data=tmp_path / "data")
    assert "s6.xyz: not understood as a recording" in caplog.text
