"""Labels that last: sleep stages, a person's age, and a diagnosis."""

import re
import shutil

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

from eegloom import EegloomError
from eegloom.evaluation.report.verdict import give_verdict
from eegloom.recordings.listing.manifest import read_manifest, write_manifest
from eegloom.recordings.read import read_recording
from eegloom.training.task import Hook
from tests.decoding.support import decode, predicted_for, run_predict
from tests.support import scorecard
from tests.training.toy import same_weights

AGE = "age", "Fz, Cz, T3, T4", "embedder.trunks=[amplitude, csp, compact]"


def test_a_hypnogram_gives_a_trial_each_30_s_and_neighbours_help(tmp_path):
    changes = ["embedder.neighbours=true", "embedder.trunks=[filter_bank]"]
    result = decode(tmp_path, "stages", "Cz, C3, T3, T4", *changes, people=7, seconds=900)
    assert predicted_for(result, "start_s") == list(range(0, 900, 30))
    together, alone = (result.metrics[name] for name in ("model", "each_window_alone"))
    assert together["auroc"] > alone["auroc"] > 0.7
    embedded = result.model.embed(result.test_file)
    by_class = embedded.probabilities[:, embedded.classes.index("deep")]
    np.testing.assert_allclose(by_class, predicted_for(result, "p_deep"), atol=1e-3)

    recording = read_recording(result.test_file)
    stream = result.model.stream(rate_hz=recording.rate_hz, channels=recording.montage.channels)
    live = stream.push(recording.excerpt()).probabilities
    # Only the last window has the same neighbours both ways, as it has no later one.
    np.testing.assert_allclose(live[-1], embedded.probabilities[-1], atol=0.02)
    assert not np.allclose(
        live, result.model.decision.rule.answer(embedded.embeddings).probabilities, atol=0.1
    )


@pytest.fixture(scope="module")
def age(tmp_path_factory):
    changes = ["evaluation.eegnet_steps=2"]
    return decode(tmp_path_factory.mktemp("age"), *AGE, *changes, people=40, seconds=16)


def relabelled(age, folder, change):
    rows = read_manifest(shutil.copytree(age.folder / "data", folder / "data"))
    ages = change([int(row.labels["age"]) for row in rows])
    labels = [{"labels": {"age": str(value)}} for value in ages]
    write_manifest(
        folder / "data", [r.model_copy(update=n) for r, n in zip(rows, labels, strict=True)]
    )
    return folder


def test_a_number_is_predicted_as_a_value_beside_the_mean_and_ridge_on_spectra(age):
    metrics, error = age.metrics, "mean_absolute_error"
    assert (metrics["target"], metrics["headline"], metrics["at_chance"]) == ("value", error, False)
    assert metrics["chance_level"] == pytest.approx(metrics["training_mean"][error])
    assert (
        max(metrics[name][error] for name in ("model", "baseline")) < 0.8 * metrics["chance_level"]
    )
    rows = age.findings.tables["predictions.csv"]
    true, predicted = ([row[key] for row in rows] for key in ("true", "predicted"))
    expected = {error: mean_absolute_error(true, predicted), "r2": r2_score(true, predicted)}
    assert metrics["model"] == pytest.approx(expected)
    assert metrics["by_person"]["model"][error] <= metrics["model"][error]


def test_eegnet_predicts_a_value_too(age, braindecode):
    assert age.metrics["eegnet"]["mean_absolute_error"] < 1.5 * age.metrics["chance_level"]


def test_predict_scores_a_value_against_the_manifest(age, tmp_path):
    true, predicted = (predicted_for(age, column) for column in ("true", "predicted"))
    error = re.search(r"mean absolute error ([\d.]+)", run_predict(age, tmp_path, age.test_file))[1]
    assert float(error) == pytest.approx(mean_absolute_error(true, predicted), abs=0.05)


def test_the_saved_model_writes_the_values_that_were_scored(age, tmp_path):
    embedded = age.model.embed(age.test_file)
    np.testing.assert_allclose(embedded.predicted, predicted_for(age, "predicted"), atol=0.05)
    embedded.save(tmp_path / "ages.csv")
    assert '"predicted"' in (tmp_path / "ages.csv").read_text()


@pytest.mark.parametrize(
    ("flags", "message"), [([], "two values or more"), (["--unlabelled"], "without labels")]
)
def test_a_value_that_belongs_to_the_person_is_not_calibrated_away(age, tmp_path, flags, message):
    with pytest.raises(EegloomError, match=message):
        run_predict(age, tmp_path, age.test_file, *flags, command="calibrate")


def test_shuffled_values_score_at_chance(age, tmp_path):
    result = decode(relabelled(age, tmp_path, np.random.default_rng(0).permutation), *AGE)
    error = result.metrics["model"]["mean_absolute_error"]
    assert error == pytest.approx(result.metrics["chance_level"], rel=0.15)
    assert give_verdict(scorecard(result.metrics)).text.startswith("The model is at chance")


def test_a_diagnosis_is_also_scored_by_person(age, tmp_path):
    result = decode(relabelled(age, tmp_path, lambda ages: np.digitize(ages, [50])), *AGE)
    assert result.metrics["target"] == "classes"
    by_person = result.findings.documents["validation.json"]["by_person"]
    assert set(by_person) >= {"model", "baseline", "tangent_space", "untrained"}
    assert by_person["model"]["auroc"]["value"] > 0.8
    embedded = result.model.embed(result.test_file)
    with pytest.raises(EegloomError, match="belongs to a person or a recording"):
        result.model.calibrate(embedded, unlabelled=True)


def test_a_value_that_is_not_a_number_is_refused(age, tmp_path):
    folder = relabelled(
        age, tmp_path, lambda ages: [f"{n} years" if n % 7 == 0 else n for n in ages]
    )
    with pytest.raises(EegloomError, match=r"holds '\d+ years', which is not clearly a number"):
        decode(folder, *AGE)


class Crash(Hook):
    def after_step(self, task, state):
        if state.step == 4:
            raise KeyboardInterrupt


def test_training_resumes_to_the_same_weights(age, tmp_path):
    folder, often = relabelled(age, tmp_path, list), "runtime.checkpoint_every_s=0"
    with pytest.raises(KeyboardInterrupt):
        decode(folder, *AGE, often, hooks=[Crash()])
    assert list(folder.glob("work/step-*3-*.pt"))
    resumed = decode(folder, *AGE, often).model.embedder
    assert same_weights(resumed.state_dict(), age.model.embedder.state_dict())
