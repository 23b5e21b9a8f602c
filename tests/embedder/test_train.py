import copy

import numpy as np
import pytest
import torch
from torch import nn

import eegloom
from eegloom import EegloomError
from eegloom.datasets.simulator import simulate_cohort
from eegloom.embedder.scoring import Embedded
from eegloom.embedder.selection import choose_channels
from eegloom.embedder.train import Own
from eegloom.model import Model
from tests.support import corpora_of, noise, vectors_of
from tests.training.toy import Spy, same_weights


def judged(embedder, corpus):
    own = Embedded(corpus, vectors_of(embedder, corpus))
    figures, losses = embedder.protocol.judge(own, own)
    return figures | {"loss": losses.mean()}


def test_on_simulated_people_training_beats_an_untrained_twin_with_the_same_whitening(
    trained, tmp_path
):
    simulate_cohort(tmp_path / "data")
    full, errors = corpora_of(tmp_path / "data", tmp_path / "corpus"), {}
    for steps in (0, 250):
        embedder, _ = trained(
            f"steps={steps}", "bands=28", "batch_size=48", "validate_every=250", on=full
        )
        errors[steps] = judged(embedder, full["test"])["equal_error_rate"]
    assert errors[250] < 0.8 * errors[0]


@pytest.mark.parametrize(
    ("metric", "way", "choose"),
    [("loss", "null", min), ("loss", "highest", max), ("auroc", "null", max)],
)
def test_the_kept_embedder_is_the_best_by_the_named_metric(trained, corpora, metric, way, choose):
    # Recognising the six training people is hard enough for the steps to differ.
    swapped = {"train": corpora["validation"], "validation": corpora["train"]}
    settings = ["validate_every=1", "learning_rate=0.5", f"best_by={metric}", f"best_is={way}"]
    embedder, state = trained(*settings, on=swapped)
    scores = [row[metric] for row in state.validation]
    assert len(set(scores)) > 3
    assert choose(scores) == pytest.approx(judged(embedder, corpora["train"])[metric], rel=1e-4)


def test_patience_stops_training_early(trained):
    assert trained("steps=50", "validate_every=1", "patience=2", "best_by=top1")[1].step < 20


@pytest.mark.parametrize("trunk", ["time", "spectrum", "tokenizer"])
def test_each_trunk_works_alone(trained, corpora, trunk):
    embedder, _ = trained(f"trunks=[{trunk}]")
    np.testing.assert_allclose(
        np.linalg.norm(vectors_of(embedder, corpora["test"]), axis=1), 1, 1e-5
    )


def test_the_phase_view_ignores_amplitude_but_not_timing(trained):
    view = trained("phase=true")[0].trunks["phase"]
    signals = torch.from_numpy(noise(view.filters.shape[1], 4)).float()[None]
    louder, later = signals.clone(), signals.clone()
    louder[:, 0], later[:, 0] = 5 * signals[:, 0], signals[:, 0].roll(7)
    torch.testing.assert_close(view(louder), view(signals), atol=1e-3, rtol=0)
    assert (view(later) - view(signals)).abs().max() > 0.05


@pytest.mark.parametrize("pretrained", [True, False])
def test_the_tokenizer_trunk_has_the_pretrained_encoder(trained, model, pretrained):
    ours = trained(f"pretrained={pretrained}")[0].trunks["tokenizer"].encoder
    assert same_weights(ours.state_dict(), model.tokenizer.encoder.state_dict()) == pretrained


def test_a_frozen_trunk_keeps_its_weights_and_statistics_while_the_others_learn(trained):
    trained("parts.time.frozen=true", hooks=[spy := Spy()])
    changed = {n.split(".")[1] for n, w in spy.weights[6].items() if not w.equal(spy.weights[1][n])}
    assert changed == {"spectrum", "tokenizer", "log_gains"}


class Loudness(nn.Linear):
    def __init__(self, channels):
        super().__init__(channels, 5)

    def forward(self, signals):
        return super().forward((signals.std(-1) + 1e-3).log())


class FirstAndLast:
    def __init__(self, corpus, settings, seed):
        self.windows = np.array([0, 1, len(corpus) - 2, len(corpus) - 1])

    def draw(self, index):
        return self.windows, np.array([0, 0, 1, 1])


class Spread(nn.Module):
    def forward(self, vectors, labels):
        assert (vectors.shape, labels.tolist()) == ((4, 5), [0, 0, 1, 1])
        return (vectors[::2] - vectors[1::2]).square().sum()


def test_a_python_user_brings_a_trunk_a_loss_a_sampler_and_a_hook(trained, model, cohort, tmp_path):
    own = Own({"loudness": Loudness}, Spread(), FirstAndLast)
    embedder, state = trained("trunks=[]", "steps=30", own=own, hooks=[spy := Spy()])
    assert state.training[-1]["loss"] < state.training[0]["loss"]
    assert ("step", 30) in spy.calls
    Model.bundle(model.tokenizer, embedder).save(tmp_path / "model")
    with pytest.raises(EegloomError, match=r"trunks of its own \(loudness\)"):
        eegloom.load(tmp_path / "model")
    loaded = eegloom.load(tmp_path / "model", trunks=own.trunks)
    assert loaded.embed(cohort / "sim000_session1_rest.edf").embeddings.shape == (3, 5)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("label=stat", "Did you mean 'state'"),
        ("enrol_by=sesion", "Did you mean 'session'"),
        ("best_by=kappa", "which 'subject' is not scored by"),
        ("trunks=[]", "embedder.trunks is empty"),
        ("losses={ArcFace: {}}", "Did you mean 'ArcFaceLoss'"),
        ("losses={ArcFaceLoss: {arguments: {margn: 1}}}", "Did you mean 'margin'"),
        ("losses={VICRegLoss: {}}", "VICRegLoss does not take labelled vectors"),
        ("miner=BatchHard", "Did you mean 'BatchHardMiner'"),
    ],
)
def test_a_mistake_is_named(trained, assignment, message):
    with pytest.raises(EegloomError, match=message):
        trained(assignment)


def test_the_channels_are_those_that_both_montages_have(corpora):
    shared = set.intersection(*(set(entry.channels) for entry in corpora["train"].entries))
    assert choose_channels(corpora["train"], "subject") == tuple(sorted(shared))


def test_a_second_look_computes_only_the_views_that_learn(model, corpora):
    trunks, corpus = copy.deepcopy(model.embedder.trunks), corpora["validation"]
    first = trunks.see(corpus)
    with torch.no_grad():
        trunks["spectrum"].filters *= 2
    second, afresh = trunks.see(corpus, first), trunks.see(corpus)
    torch.testing.assert_close(second.views, afresh.views)
    assert second.views["amplitude"] is first.views["amplitude"]
    assert not torch.allclose(second.views["spectrum"], first.views["spectrum"])
