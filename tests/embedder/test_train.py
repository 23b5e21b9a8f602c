from dataclasses import replace

import numpy as np
import pytest
import torch
from pytorch_metric_learning.losses import SupConLoss

from eegloom import EegloomError
from eegloom.embedder.objective import MaskedSupConLoss
from eegloom.embedder.sampling import BalancedBatches
from eegloom.embedder.scoring import enrolment
from eegloom.embedder.selection import choose_channels
from eegloom.embedder.train import train_embedder
from eegloom.evaluation.validate import validate
from eegloom.recordings.simulator import simulate_cohort
from eegloom.training.loop import Job
from tests.support import corpora_of, tiny_settings


@pytest.fixture
def trained(corpora, model, tmp_path):
    def train(*assignments, on=corpora):
        settings = tiny_settings(*assignments)
        job = Job(tmp_path, 0, settings.runtime)
        return train_embedder(
            on["train"], on["validation"], model.tokenizer, settings.embedder, job
        )

    return train


def test_on_simulated_people_training_beats_an_untrained_twin_with_the_same_whitening(
    trained, tmp_path
):
    simulate_cohort(tmp_path / "data")
    full = corpora_of(tmp_path / "data", tmp_path / "corpus")
    errors = {}
    for steps in (0, 250):
        settings = [f"embedder.steps={steps}", "embedder.bands=28", "embedder.batch_size=48"]
        embedder, _ = trained(*settings, "embedder.validate_every=250", on=full)
        metrics = validate(embedder, full["train"], full["test"], fitted_windows=6000).metrics
        errors[steps] = metrics["model"]["equal_error_rate"]
    assert errors[250] < 0.8 * errors[0] < 0.8 * metrics["baseline"]["equal_error_rate"]


def test_the_kept_embedder_is_the_one_that_validated_best(trained, corpora):
    # Recognising the six training people is hard enough for the steps to differ.
    swapped = {"train": corpora["validation"], "validation": corpora["train"]}
    embedder, state = trained("embedder.validate_every=1", "embedder.learning_rate=0.5", on=swapped)
    errors = [row["equal_error_rate"] for row in state.validation]
    rescored = validate(embedder, *swapped.values(), fitted_windows=6000)
    assert errors[-1] > min(errors) == pytest.approx(rescored.metrics["model"]["equal_error_rate"])


@pytest.mark.parametrize("trunk", ["time", "spectrum", "tokenizer"])
def test_each_trunk_works_alone(trained, corpora, trunk):
    embedder, _ = trained(f"embedder.trunks=[{trunk}]")
    torch.testing.assert_close(
        embedder.vectors(corpora["test"]).norm(dim=1), torch.ones(len(corpora["test"]))
    )


def test_the_tokenizer_trunk_has_the_pretrained_encoder(model):
    ours, pretrained = model.embedder.trunks["tokenizer"].encoder, model.tokenizer.encoder
    assert all(map(torch.equal, ours.parameters(), pretrained.parameters()))


def test_another_column_is_scored_as_classes(trained, corpora):
    embedder, _ = trained("embedder.label=state")
    metrics = validate(embedder, corpora["train"], corpora["test"], fitted_windows=6000).metrics
    assert metrics["model"]["balanced_accuracy"] > 0.5


def test_with_sessions_held_out_people_are_enrolled_from_training(trained, cohort, tmp_path):
    corpora = corpora_of(cohort, tmp_path / "corpus", by="recording")
    embedder, _ = trained(on=corpora)
    metrics = validate(embedder, corpora["train"], corpora["test"], fitted_windows=6000).metrics
    assert (metrics["held_out"], metrics["people"], metrics["windows"]) == ("recording", 10, 30)
    assert metrics["model"]["top1"] > 0.2, "chance is 0.1"


def test_a_label_with_one_window_is_left_out_and_few_labels_still_fill_a_batch(corpora, caplog):
    corpus = corpora["train"].subset(np.arange(25))
    windows, labels = BalancedBatches(corpus, "subject", 32, 4, seed=0).draw(0)
    assert (np.bincount(labels).tolist(), windows.max() < 24) == ([16, 16], True)
    assert "1 values of 'subject' have one window" in caplog.text
    with pytest.raises(EegloomError, match="Fewer than 2 values"):
        BalancedBatches(corpus.subset(np.arange(13)), "subject", 32, 4, seed=0)


def test_the_masked_loss_is_the_librarys():
    vectors, labels = torch.randn(12, 5), torch.arange(12) % 3
    torch.testing.assert_close(
        MaskedSupConLoss(0.2)(vectors, labels), SupConLoss(0.2)(vectors, labels)
    )


def test_a_misspelt_label_is_refused(trained):
    with pytest.raises(EegloomError, match="Did you mean 'state'"):
        trained("embedder.label=stat")


def test_the_channels_are_those_that_both_montages_have(corpora):
    shared = set.intersection(*(set(entry.channels) for entry in corpora["train"].entries))
    assert choose_channels(corpora["train"], "subject") == tuple(sorted(shared))


def test_a_batch_is_balanced_and_its_positives_come_from_different_recordings(corpora):
    corpus = corpora["train"]
    windows, labels = BalancedBatches(corpus, "subject", 12, 4, seed=0).draw(5)
    assert np.unique(labels, return_counts=True)[1].tolist() == [4, 4, 4]
    assert len(set(zip(labels, corpus.labels("subject")[windows], strict=True))) == 3
    assert len(set(corpus.table["entry"][windows])) == 12


def test_enrolment_is_by_session_else_recording_else_halves(corpora):
    corpus = corpora["test"]
    np.testing.assert_array_equal(enrolment(corpus)[0], corpus.labels("session") == "1")
    first = corpus.subset(corpus.labels("session") == "1")
    np.testing.assert_array_equal(enrolment(first)[0], first.labels("state") == "rest")
    single = replace(first, table=first.table[:3])
    assert (enrolment(single)[0].tolist(), enrolment(single)[1]) == ([True, True, False], 1)
