"""The test scores what `predict` gives for new files, and no more."""

import edfio
import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from eegloom.embedder.train import train_embedder
from eegloom.evaluation.report.verdict import list_caveats
from eegloom.evaluation.validate import validate
from eegloom.model import Model
from eegloom.recordings.listing.manifest import Row, write_manifest
from eegloom.training.loop import Job
from tests.support import corpora_of, noise, scorecard, sine, tiny_settings, write_edf

ONSETS_S = np.array([1, 14, 33, 48, 74, 91, 104])
DURATIONS_S = np.array([13, 19, 15, 17, 17, 13, 14])  # No label covers 65 to 74 s.
CLASSES = np.resize(["a", "b"], len(ONSETS_S))


def label_at(times_s):
    since_s = np.asarray(times_s)[:, None] - ONSETS_S
    is_inside = (since_s >= 0) & (since_s < DURATIONS_S)
    return np.where(is_inside.any(1), CLASSES[is_inside.argmax(1)], "")


def test_intervals_are_scored_as_the_same_files_are_without_their_events(tmp_path):
    events = list(map(edfio.EdfAnnotation, ONSETS_S, DURATIONS_S, CLASSES))
    rhythm = sine(10, 200, 120, uv=4) * (label_at(np.arange(24_000) / 200) == "b")
    for person in range(6):
        microvolts = noise(3, 120, seed=person) + rhythm
        write_edf(tmp_path / f"data/{person}.edf", microvolts, annotations=events)
    write_manifest(tmp_path / "data", [Row(path=f"{n}.edf", subject=str(n)) for n in range(6)])
    corpora = corpora_of(tmp_path / "data", tmp_path, {"events": {"a": "a", "b": "b"}})
    changes = "label=event", "neighbours=true", "trunks=[filter_bank]"
    settings = tiny_settings(*(f"embedder.{change}" for change in changes))
    job = Job(tmp_path / "work", 0, settings.runtime)
    embedder, _ = train_embedder(
        corpora["train"], corpora["validation"], None, settings.embedder, job
    )
    model = Model.bundle(None, embedder)
    findings = validate(
        model, *corpora.values(), settings.evaluation, is_fold=True, with_untrained=False
    )

    results = [model.predict(tmp_path / "data" / e.row.path) for e in corpora["test"].entries]
    true = np.concatenate([label_at(result.start_s + 2) for result in results])
    predicted = np.concatenate([result.predicted for result in results])[true != ""]
    accuracy = balanced_accuracy_score(true[true != ""], predicted)
    assert findings.metrics["model"]["balanced_accuracy"] == pytest.approx(accuracy)
    np.testing.assert_allclose(
        findings.tables["predictions.csv"].columns["p_b"],
        np.concatenate([result.probabilities[:, 1] for result in results])[true != ""],
        atol=1e-3,
    )
    assert model.decision.rule.transitions[0, 1] > 0.2, "a class lasts about 4 windows"


def test_everyone_whom_predict_would_answer_is_scored_and_the_rest_are_counted(tmp_path):
    channels, rows = ["C3", "C4", "Fz", "O1", "O2", "Pz"], []
    splits = ["train"] * 4 + ["validation"] * 2 + ["test"] * 4
    for person, (split, kept) in enumerate(zip(splits, [6] * 8 + [4, 1], strict=True)):
        for state, uv in (("rest", 0), ("task", 15)):
            microvolts = noise(6, 24, seed=len(rows)) + sine(10, 200, 24, uv)
            if person == 6:
                microvolts[:, 1600:3200] = 0
            if person == 7:
                microvolts[2] += np.random.default_rng(len(rows)).normal(0, 200, 4800)
            path = write_edf(tmp_path / f"data/{len(rows)}.edf", microvolts[:kept], channels[:kept])
            rows.append(
                Row(path=path.name, subject=str(person), split=split, labels={"state": state})
            )
    write_manifest(tmp_path / "data", rows)
    corpora = corpora_of(tmp_path / "data", tmp_path)
    settings = tiny_settings("embedder.label=state", "embedder.trunks=[filter_bank]")
    job = Job(tmp_path / "work", 0, settings.runtime)
    embedder, _ = train_embedder(
        corpora["train"], corpora["validation"], None, settings.embedder, job
    )
    model = Model.bundle(None, embedder)
    findings = validate(model, *corpora.values(), settings.evaluation)

    counts = "people", "people_left_out", "recordings_left_out", "unanswered_windows"
    assert [findings.metrics[name] for name in counts] == [3, 1, 2, 4]
    assert findings.documents["validation.json"]["people_left_out"] == ["9"]
    assert "leaves out 2 recordings" in list_caveats(scorecard(findings.metrics))[-1]
    results = [model.predict(tmp_path / "data" / row.path) for row in rows[12:18]]
    np.testing.assert_allclose(
        findings.tables["predictions.csv"].columns["p_task"],
        np.concatenate([result.probabilities[:, 1] for result in results]),
        atol=1e-3,
    )
