"""Each kind of trial is decoded by the trunks that suit it, with nothing but its description."""

import re
import shutil
from types import SimpleNamespace

import mne
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.utils import compute_sample_weight

import eegloom
from eegloom import EegloomError
from eegloom.evaluation.champion import score_candidate
from eegloom.evaluation.report.verdict import give_verdict
from tests.decoding.support import decode, predicted_for, run_predict
from tests.support import scorecard


@pytest.fixture(scope="module")
def evoked(tmp_path_factory):
    changes = ["embedder.steps=80", "embedder.batch_size=32", "evaluation.eegnet_steps=60"]
    changes.append("embedder.effort=best")
    folder = tmp_path_factory.mktemp("evoked")
    return decode(folder, "evoked", "Pz, P3, O1, Cz, T3", *changes, people=10)


def test_an_evoked_response_is_read_from_the_waveform_and_judged_by_auroc(evoked):
    metrics = evoked.metrics
    assert evoked.best_trunk in ("waveform", "evoked", "compact")
    assert (metrics["headline"], metrics["chance_level"], metrics["at_chance"]) == (
        "auroc",
        0.5,
        False,
    )
    assert metrics["model"]["auroc"] > max(0.75, metrics["baseline"]["auroc"])
    assert metrics["erp_covariances"]["auroc"] > 0.7
    assert "its AUROC is" in give_verdict(scorecard(metrics)).text


def test_the_gain_from_calibration_is_in_balanced_accuracy_whatever_the_headline(evoked):
    before = evoked.findings.documents["validation.json"]["calibration"]["before"]["value"]
    model = evoked.metrics["model"]
    assert abs(before - model["balanced_accuracy"]) < abs(before - model["auroc"])


def test_the_information_transfer_rate_is_at_the_pace_of_the_trials(evoked):
    rate, right = (
        evoked.metrics["information_transfer"],
        evoked.metrics["model"]["balanced_accuracy"],
    )
    bits = 1 + right * np.log2(right) + (1 - right) * np.log2(1 - right)
    assert rate["bits_per_minute"] == pytest.approx(bits * 60 / 0.9, rel=1e-3)


def calibrate(result, out, *words):
    run_predict(result, out, *words, command="calibrate")
    return eegloom.load(out)


def test_a_calibrated_model_answers_alike_for_a_file_and_a_stream(evoked, tmp_path, caplog):
    own, plain = calibrate(evoked, tmp_path / "own", evoked.test_file, "--events"), evoked.model
    embedded = plain.embed(evoked.test_file, events=True)
    answers = own.embed(evoked.test_file, events=True)
    assert own.fingerprint == plain.fingerprint
    assert own.trained_on > plain.trained_on
    is_target = answers.labels == "target"
    weights = compute_sample_weight("balanced", is_target)
    after, before = (
        log_loss(is_target, each.probabilities, sample_weight=weights)
        for each in (answers, embedded)
    )
    assert after < before
    again = own.calibrate(embedded).predict(evoked.test_file, events=True)
    np.testing.assert_allclose(again.probabilities, answers.probabilities, atol=1e-6)

    raw = mne.io.read_raw(evoked.test_file)
    stream = own.stream(rate_hz=raw.info["sfreq"], channels=raw.ch_names, unit="V", events=True)
    for start_s in answers.start_s:
        stream.mark(start_s - own.config.preprocess.event_offset_s)
    assert (stream.push(raw.get_data()).predicted == answers.predicted).mean() >= 0.95


def test_unlabelled_calibration_reads_the_events_times_and_not_their_classes(evoked, tmp_path):
    words = [evoked.test_file, "--events", "--unlabelled"]
    swap = ["--set", "preprocess.events={standard: target, target: standard}"]
    first, second = (
        calibrate(evoked, tmp_path / "own", *words, *more).decision.rule.correction.biases
        for more in ([], swap)
    )
    assert first.any()
    np.testing.assert_array_equal(first, second)


def test_calibrate_refuses_two_people_forgotten_events_and_the_models_own_folder(evoked, tmp_path):
    model = evoked.folder / "model"
    for out, words, message in (
        (tmp_path, [evoked.folder / "data", "--events"], "are of 10 people"),
        (tmp_path, [evoked.test_file], "Add --events"),
        (model, [evoked.test_file, "--events"], "is no calibrated model"),
    ):
        with pytest.raises(EegloomError, match=message):
            calibrate(evoked, out, *words)
    assert not eegloom.load(model).config.calibrated


def test_the_served_model_gives_the_files_classes(evoked):
    from eegloom.tracking.pyfunc import Embedding

    served, raw = Embedding(), mne.io.read_raw(evoked.test_file)
    served.load_context(SimpleNamespace(artifacts={"model": str(evoked.folder / "model")}))
    expected, rate_hz = evoked.model.predict(evoked.test_file, events=True), raw.info["sfreq"]
    samples = raw.get_data([f"EEG {name}-REF" for name in ("Cz", "O1", "P3", "Pz", "T3")]) * 1e6
    assert served.model.channels == ("Cz", "O1", "P3", "Pz", "T7")
    firsts = np.round(expected.start_s * rate_hz).astype(int)
    trials = np.stack([samples[:, first : first + 200] for first in firsts]).astype(np.float32)
    predicted = served.predict(None, trials, {"rate_hz": rate_hz, "output": "predicted"})
    assert (predicted == expected.predicted).mean() >= 0.95
    trials[0] = 0
    for output, of_no_signal in (("answered", False), ("predicted", "")):
        answers = served.predict(None, trials[:2], {"rate_hz": rate_hz, "output": output})
        assert (answers == of_no_signal).tolist() == [True, False]


def test_eegnet_is_a_baseline_that_learns(evoked, braindecode):
    assert evoked.metrics["eegnet"]["auroc"] > 0.6


def test_the_compact_network_learns_and_is_scored_on_windows_that_it_did_not_see(evoked):
    assert evoked.kept["compact_auroc"] > 0.65
    assert evoked.kept["compact_auroc"] < evoked.metrics["model"]["auroc"] + 0.1


def test_a_file_gives_the_probabilities_that_were_scored(evoked):
    probabilities = evoked.model.embed(evoked.test_file, events=True).probabilities
    np.testing.assert_allclose(probabilities[:, 1], predicted_for(evoked, "p_target"), atol=2e-3)


def test_a_raw_epochs_an_array_and_a_stream_give_the_files_answers(evoked):
    model, raw = evoked.model, mne.io.read_raw(evoked.test_file, preload=True)
    expected, rate_hz = model.predict(evoked.test_file, events=True), raw.info["sfreq"]
    events = [[round(start_s * rate_hz), 0, 1] for start_s in expected.start_s]
    epochs = mne.Epochs(raw, np.array(events), tmin=0, tmax=0.8, baseline=None, preload=True)
    with pytest.raises(EegloomError, match=r"trained on -0\.1 to 0\.7 s"):
        model.predict(epochs)
    untimed = model.predict(mne.EpochsArray(epochs.get_data(), epochs.info))
    epochs.shift_time(-0.1)
    np.testing.assert_allclose(
        untimed.probabilities, model.predict(epochs).probabilities, atol=0.01
    )
    described = {"rate_hz": rate_hz, "channels": raw.ch_names, "unit": "V"}
    stream = model.stream(**described, events=True)
    for start_s in expected.start_s:
        stream.mark(start_s - model.config.preprocess.event_offset_s)
    for answers in (
        model.predict(raw, events=True),
        model.predict(epochs),
        model.predict(epochs.get_data(), **described),
        stream.push(raw.get_data()),
    ):
        assert (answers.predicted == expected.predicted).mean() >= 0.95


def test_predict_writes_each_trials_answer_and_prints_the_tests_score(evoked, tmp_path, caplog):
    files = [evoked.folder / "data" / entry.row.path for entry in evoked.corpora["test"].entries]
    printed = run_predict(evoked, tmp_path, *files, "--events").splitlines()
    assert len(printed) == len(files) + 1
    auroc = float(re.search(r"AUROC ([\d.]+)", printed[-1])[1])
    assert auroc == pytest.approx(evoked.metrics["model"]["auroc"], abs=2e-3)
    assert "flatter" not in caplog.text
    with np.load(tmp_path / f"{evoked.test_file.stem}.npz") as saved:
        assert saved["labels"].tolist() == predicted_for(evoked, "true")
        assert (saved["predicted"] == saved["classes"][saved["probabilities"].argmax(1)]).all()
        assert {"start_s", "clean"} <= set(saved)
        assert "embeddings" not in saved


@pytest.mark.parametrize(("kind", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_predict_writes_tables_and_may_write_them_again(evoked, tmp_path, kind, read):
    for _ in range(2):
        run_predict(evoked, tmp_path, evoked.test_file, "--events", "--format", kind)
    table = read(tmp_path / f"{evoked.test_file.stem}.{kind}")
    assert list(table)[-3:] == ["p_standard", "p_target", "predicted"]
    assert (table["p_target"] > 0.5).tolist() == (table["predicted"] == "target").tolist()


@pytest.mark.parametrize("kind", ["npz", "csv", "parquet"])
def test_predictions_do_not_overwrite_vectors(evoked, tmp_path, kind):
    evoked.model.embed(evoked.test_file).save(tmp_path / f"{evoked.test_file.stem}.{kind}")
    with pytest.raises(EegloomError, match="Results would overwrite"):
        run_predict(evoked, tmp_path, evoked.test_file, "--format", kind)


def test_predict_warns_of_a_renamed_training_file_and_of_forgotten_events(evoked, tmp_path, caplog):
    seen = evoked.folder / "data" / evoked.corpora["train"].entries[0].row.path
    printed = run_predict(evoked, tmp_path, shutil.copy(seen, tmp_path / "new.edf"))
    assert "Against the labels" not in printed
    assert "new.edf was used to train or calibrate the model" in caplog.text
    assert "--events cuts" in caplog.text


def test_the_model_is_refitted_on_validation_but_a_champion_is_chosen_without_that(evoked):
    model = evoked.model
    assert model.before_refit().trained_on < model.trained_on
    candidate = score_candidate(model, evoked.folder / "corpus")
    assert candidate.score == pytest.approx(evoked.kept["auroc"], abs=1e-4)
    assert model.before_refit().fingerprint != model.fingerprint


def test_a_vector_of_classes_also_finds_windows_of_the_same_person(evoked):
    paths = sorted((evoked.folder / "data").glob("*.edf"))[:4]
    by_person = [evoked.model.embed(path).embeddings for path in paths]
    vectors, people = np.concatenate(by_person), np.repeat(range(4), list(map(len, by_person)))
    nearest = (vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(1)
    assert (people[nearest] == people).mean() > 0.4, "chance is 0.25"


def test_a_flicker_is_found_with_no_list_of_frequencies(tmp_path):
    result = decode(tmp_path, "flicker", "O1, O2, P3, P4", "embedder.steps=0", people=7)
    assert result.best_trunk in ("canonical", "narrow_band")
    assert result.metrics["model"]["balanced_accuracy"] > 0.8
    assert result.metrics["cca"]["balanced_accuracy"] > 0.6


def test_lateralised_rhythms_are_decoded_by_spatial_filters(tmp_path):
    result = decode(
        tmp_path, "imagery", "C3, Cz, C4, T3, T4", "embedder.trunks=[csp, waveform]", people=8
    )
    assert (result.best_trunk, result.metrics["headline"]) == ("csp", "balanced_accuracy")
    assert result.metrics["model"]["auroc"] > 0.75


def test_baseline_correction_is_the_same_in_training_and_for_a_new_file(evoked, tmp_path):
    (tmp_path / "data").symlink_to(evoked.folder / "data")
    changes = ["preprocess.baseline_s=0.1", "embedder.trunks=[waveform]"]
    result = decode(tmp_path, "evoked", "Pz, P3", *changes)
    trials = result.corpora["test"].trials().read(np.arange(5), ["Pz", "P3"])
    assert np.abs(trials[..., :10].mean(-1)).max() < 1e-6 < np.abs(trials.mean(-1)).min()
    probabilities = result.model.embed(result.test_file, events=True).probabilities
    np.testing.assert_allclose(probabilities[:, 1], predicted_for(result, "p_target"), atol=2e-3)


@pytest.mark.parametrize("band_hz", [(8, 13), (35, 40), (0.1, 0.8)])
def test_any_band_gives_a_model_and_baselines(tmp_path, band_hz):
    band = [
        f"preprocess.{end}_pass_hz={hz}" for end, hz in zip(("high", "low"), band_hz, strict=True)
    ]
    result = decode(tmp_path, "imagery", "C3, C4", *band, "embedder.steps=0", people=6, seconds=40)
    assert np.isfinite(
        [result.metrics[name]["auroc"] for name in ("model", "cca", "tangent_space")]
    ).all()
