import sys

import mlflow
import pytest

from eegloom.tracking.client import connected
from eegloom.tracking.record import Candidate, Record
from eegloom.tracking.recorder import recording


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uri = f"sqlite:///{tmp_path / 'mlflow.db'}"
    return mlflow.MlflowClient(uri, uri)


def record(name):
    names = dict.fromkeys(["id", "pipeline_run", "stage"], name)
    return Record(**names, experiment="study", started_ms=1, params={}, tags={}, shared_tags={})


def test_only_a_better_score_takes_the_champion_alias(client, tmp_path):
    champions = []
    for number, (score, data) in enumerate([(0.3, "a"), (0.4, "a"), (0.3, "a"), (0.2, "a")]):
        (folder := tmp_path / f"model{number}").mkdir()
        (folder / "weights").write_text(str(number))
        with recording(record(f"run{number}")) as recorder:
            claim = Candidate(
                metric="error", score=score, higher_is_better=False, validation_data=data
            )
            recorder.add_model(folder, claim)
        champions.append(int(client.get_model_version_by_alias("study", "champion").version))
    assert champions == [1, 1, 1, 4]


def test_a_stage_that_starts_again_continues_its_curve_without_duplicates(client):
    for steps in ([1, 2, 3], [2, 3, 4]):
        with recording(record("stage")) as recorder:
            for step in steps:
                recorder.add_point(step, {"loss": 1 / step})
    (run,) = client.search_runs(["1"], "run_name = 'stage'")
    assert [point.step for point in client.get_metric_history(run.info.run_id, "loss")] == [
        1,
        2,
        3,
        4,
    ]


def test_a_store_whose_creation_is_cut_short_is_made_anew(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("mlflow.store.db.utils._upgrade_db", lambda _: sys.exit())
        with pytest.raises(SystemExit), connected():
            pass
    assert not (tmp_path / "mlflow.db").exists()
    with connected() as client:
        assert client.create_experiment("study") == "1"
    assert not list(tmp_path.glob("*.new-*"))
