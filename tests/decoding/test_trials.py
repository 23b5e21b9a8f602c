"""Each kind of trial is decoded by the trunks that suit it, with nothing but its description."""

import numpy as np
import pytest

from eegloom.evaluation.champion import score_candidate
from eegloom.evaluation.wording import give_verdict
from tests.decoding.support import decode, predicted_for


@pytest.fixture(scope="module")
def evoked(tmp_path_factory):
    changes = ["embedder.steps=80", "embedder.batch_size=32", "evaluation.eegnet_steps=60"]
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
    assert "its AUROC is" in give_verdict(metrics).text


def test_eegnet_is_a_baseline_that_learns(evoked, braindecode):
    assert evoked.metrics["eegnet"]["auroc"] > 0.6


def test_the_compact_network_learns_and_is_scored_on_windows_that_it_did_not_see(evoked):
    assert evoked.kept["compact_auroc"] > 0.65
    assert evoked.kept["compact_auroc"] < evoked.metrics["model"]["auroc"] + 0.1


def test_a_file_gives_the_probabilities_that_were_scored(evoked):
    probabilities = evoked.model.embed(evoked.test_file, events=True).probabilities
    np.testing.assert_allclose(probabilities[:, 1], predicted_for(evoked, "p_target"), atol=2e-3)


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
