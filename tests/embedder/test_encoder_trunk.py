import numpy as np
import pytest
import torch

import eegloom
from eegloom.core.errors import EegloomError
from eegloom.embedder.train import train_embedder
from eegloom.embedder.trunks.backbone import PlaceAndTimeHead
from eegloom.encoder.pretrain import pretrain_encoder
from eegloom.evaluation.report.verdict import describe_pretraining, list_caveats
from eegloom.evaluation.systems.rivals import Recipe
from eegloom.evaluation.validate import validate
from eegloom.model import Model
from eegloom.nn.places import channel_places
from eegloom.recordings.electrodes.caps import socket_positions, standard_positions
from eegloom.training.loop import Job
from eegloom.training.task import Hook
from tests.support import scorecard, tiny_settings, vectors_of
from tests.training.toy import same_weights


@pytest.fixture(scope="module")
def encoder(corpora, tmp_path_factory):
    """It has seen the test people."""
    settings = tiny_settings("encoder.steps=4", "encoder.token_weight=0", "encoder.blocks=2")
    job = Job(tmp_path_factory.mktemp("encoder"), 0, settings.runtime)
    return pretrain_encoder(corpora["test"], corpora["validation"], None, settings.encoder, job)[0]


def settings_of(*assignments):
    combined = ["label=state", "trunks=[encoder]", *assignments]
    return tiny_settings(*(f"embedder.{assignment}" for assignment in combined))


@pytest.fixture
def trained(corpora, encoder, tmp_path):
    def train(*assignments, hooks=()):
        settings = settings_of(*assignments)
        splits, job = (
            (corpora["train"], corpora["validation"]),
            Job(tmp_path, 0, settings.runtime, hooks),
        )
        return train_embedder(*splits, None, settings.embedder, job, encoder=encoder)

    return train


def test_it_is_frozen_by_default_joins_auto_and_is_saved(trained, encoder, corpora, tmp_path):
    embedder, state = trained("label=subject", "trunks=[auto]")
    assert state.step == 6, "the other trunks train"
    assert same_weights(embedder.trunks["encoder"].body.state_dict(), encoder.state_dict())
    Model.bundle(None, embedder, encoder=encoder).save(tmp_path / "model")
    loaded = eegloom.load(tmp_path / "model")
    assert same_weights(loaded.encoder.state_dict(), encoder.state_dict())
    vectors = [vectors_of(each, corpora["test"]) for each in (embedder, loaded.embedder)]
    np.testing.assert_array_equal(*vectors)


@pytest.mark.parametrize("label", ["state", "subject"])
def test_fine_tuning_trains_the_head_first_and_lower_layers_more_slowly(trained, encoder, label):
    class Note(Hook):
        def after_step(self, task, state):
            weights = task.trunks["encoder"].state_dict()
            history.append({name: values.clone() for name, values in weights.items()})

    history = []
    trained(
        f"label={label}",
        "parts.encoder.frozen=false",
        "fine_tuning={head_share: 0.5, layer_decay: 0.5}",
        "schedule=constant",
        hooks=[Note()],
    )

    def moved(name, step):
        return (history[step - 1][name] - history[step - 2][name]).abs().max().item()

    assert moved("head.narrow.weight", 3) > 0
    assert all(history[2][f"body.{n}"].equal(w) for n, w in encoder.state_dict().items())
    layers = "stem", "blocks.0.across_time.mlp.1", "blocks.1.across_time.mlp.1"
    steps = [moved(f"body.{layer}.weight", 4) for layer in layers]
    assert steps == pytest.approx([2.5e-4, 5e-4, 1e-3], rel=0.2)


def test_the_head_keeps_place_and_time_and_narrows_a_dense_cap():
    places = channel_places(["C3", "C4"], standard_positions())
    head, encoded = PlaceAndTimeHead(places, 2, 8, time_locked=True), torch.randn(1, 2, 2, 8)
    assert not head(encoded).allclose(head(encoded.flip(1)))
    assert not head(encoded).allclose(head(encoded.flip(2)))
    sockets = socket_positions("GSN-HydroCel-256")
    dense = PlaceAndTimeHead(channel_places(list(sockets), sockets), 4, 64, time_locked=False)
    encoded = torch.randn(1, 256, 4, 64, requires_grad=True)
    dense(encoded).sum().backward()
    assert dense(encoded).shape == (1, 1260)
    assert encoded.grad.flatten(2).any(2).all(), "every socket counts"


def test_the_report_has_the_twin_and_says_that_test_people_were_seen(trained, encoder, corpora):
    def metrics(*assignments):
        settings, model = settings_of(*assignments), Model.bundle(None, trained(*assignments)[0])
        splits = (corpora[name] for name in ("train", "validation", "test"))
        recipe = Recipe(settings.embedder)
        found = validate(
            model, *splits, settings.evaluation, is_fold=True, with_untrained=False, recipe=recipe
        )
        return model, {"simulated": False, **found.metrics}

    (_, ours), (twin, theirs) = metrics(), metrics("pretrained=false")
    assert not twin.embedder.trunks["encoder"].body.stem.weight.equal(encoder.stem.weight)
    assert "twin" not in theirs
    assert ours["twin"]["auroc"] != ours["model"]["auroc"]
    assert ours["twin"] == theirs["model"]
    assert describe_pretraining(scorecard(ours))[0].startswith("Pretraining ")
    assert any(
        "encoder" in caveat and "2 of the test" in caveat
        for caveat in list_caveats(scorecard(ours))
    )
    assert theirs["people_seen_in_pretraining"] == 0


def test_naming_it_without_one_says_what_to_set(corpora, tmp_path):
    splits = corpora["train"], corpora["validation"]
    with pytest.raises(EegloomError, match=r"Set encoder\.steps"):
        train_embedder(*splits, None, settings_of().embedder, Job(tmp_path))
