from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import eegloom
from eegloom import EegloomError
from eegloom.corpus.provenance import find_recordings
from eegloom.datasets.simulator import simulate_cohort
from eegloom.embedder.channels import choose_channels
from eegloom.embedder.learning import task
from eegloom.embedder.train import CustomParts, train_embedder
from eegloom.embedder.trunks import Trunk
from eegloom.model import Model
from eegloom.targets.base import WindowVectors
from eegloom.training.loop import Job
from tests.support import corpora_of, noise, tiny_settings, validated, vectors_of
from tests.training.toy import Spy, same_weights


def judged(embedder, corpus):
    vectors = WindowVectors(corpus, vectors_of(embedder, corpus))
    metrics, losses = embedder.config.target.score_validation(vectors, vectors, embedder.decision)
    return metrics | {"loss": losses.mean()}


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
    kept = judged(embedder.before_refit(), corpora["train"])
    assert choose(scores) == pytest.approx(kept[metric], rel=1e-4)


def test_people_are_whitened_on_validation_too_after_it_has_set_the_threshold(trained, corpora):
    embedder, state = trained("trunks=[amplitude]")
    validation, earlier = corpora["validation"], embedder.before_refit()
    blind = WindowVectors(validation, vectors_of(earlier, validation))
    expected = embedder.config.target.fit_decision(blind, blind)
    assert embedder.decision.threshold == pytest.approx(expected.threshold, abs=1e-4)
    assert judged(embedder, validation)["loss"] < state.validation[-1]["loss"]
    assert not find_recordings(validation, earlier.config.provenance.trained_on)
    seen = find_recordings(validation, embedder.config.provenance.trained_on)
    assert len(seen) == len(validation.entries)


def test_patience_stops_training_early(trained):
    assert trained("steps=50", "validate_every=1", "patience=2", "best_by=top1")[1].step < 20


@pytest.mark.parametrize("trunk", ["time", "spectrum", "tokenizer", "covariance"])
def test_each_trunk_works_alone(trained, corpora, trunk):
    embedder, _ = trained(f"trunks=[{trunk}]")
    np.testing.assert_allclose(
        np.linalg.norm(vectors_of(embedder, corpora["test"]), axis=1), 1, 1e-5
    )


def test_the_phase_trunk_ignores_amplitude_but_not_timing(trained):
    trunk = trained("phase=true")[0].trunks["phase"]
    signals = torch.from_numpy(noise(trunk.filters.shape[1], 4)).float()[None]
    louder, later = signals.clone(), signals.clone()
    louder[:, 0], later[:, 0] = 5 * signals[:, 0], signals[:, 0].roll(7)
    torch.testing.assert_close(trunk(louder), trunk(signals), atol=1e-3, rtol=0)
    assert (trunk(later) - trunk(signals)).abs().max() > 0.05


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
    custom = CustomParts({"loudness": Loudness}, Spread(), FirstAndLast)
    embedder, state = trained("trunks=[]", "steps=30", custom=custom, hooks=[spy := Spy()])
    assert state.training[-1]["loss"] < state.training[0]["loss"]
    assert ("step", 30) in spy.calls
    Model.bundle(model.tokenizer, embedder).save(tmp_path / "model")
    with pytest.raises(EegloomError, match=r"trunks of its own \(loudness\)"):
        eegloom.load(tmp_path / "model")
    loaded = eegloom.load(tmp_path / "model", trunks=custom.trunks)
    assert loaded.embed(cohort / "sim000_session1_rest.edf").embeddings.shape == (3, 5)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("label=stat", "Did you mean 'state'"),
        ("enrol_by=sesion", "Did you mean 'session'"),
        ("best_by=kappa", "which 'subject' is not scored by"),
        ("trunks=[spectra]", "Did you mean 'spectrum'"),
        ("target=classes", "No value of 'subject' .* is in both training and validation"),
        ("target=class", "embedder.target"),
        ("trunks=[compact]", "learns classes or a value"),
        ("neighbours=true", "neighbours is for classes"),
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
    assert choose_channels(corpora["train"].entries) == tuple(sorted(shared))


def test_the_fixed_trunks_features_are_computed_once_however_often_training_validates(
    trained, monkeypatch
):
    asked, extract = [], task.extract_features

    def noting_names(extractor, data, names, shown):
        asked.extend(names)
        return extract(extractor, data, names)

    monkeypatch.setattr(task, "extract_features", noting_names)
    trained("validate_every=2")
    assert (asked.count("amplitude"), asked.count("spectrum") > 3) == (1, True)


class LineLength(Trunk):
    def forward(self, signals):
        return (signals.diff().abs().mean(-1) * self.signal.rate_hz + 1e-3).log()


def test_a_trunk_from_outside_joins_the_others_and_earns_its_share(trained, corpora, tmp_path):
    custom = CustomParts({"line_length": LineLength})
    embedder, state = trained("trunks=[time]", custom=custom)
    assert list(embedder.trunks) == ["time", "dynamics", "line_length"]
    assert state.validation[-1]["line_length_share"] > 0
    embedder.save(tmp_path / "embedder")
    loaded = eegloom.load(tmp_path / "embedder", trunks=custom.trunks).embedder
    np.testing.assert_array_equal(*(vectors_of(e, corpora["test"]) for e in (embedder, loaded)))


def test_an_embedder_without_the_tokenizer_trunk_is_trained_saved_and_used_with_no_tokenizer(
    corpora, cohort, tmp_path
):
    settings = tiny_settings("embedder.trunks=[time, spectrum]")
    job = Job(tmp_path / "work", 0, settings.runtime)
    splits = corpora["train"], corpora["validation"]
    embedder, _ = train_embedder(*splits, None, settings.embedder, job)
    Model.bundle(None, embedder).save(tmp_path / "model")

    assert not list((tmp_path / "model").rglob("tokenizer*"))
    assert '"tokenizer": null' in (tmp_path / "model/embedder/embedder.json").read_text()
    recording = cohort / "sim000_session1_rest.edf"
    for folder in ("model", "model/embedder"):
        model = eegloom.load(tmp_path / folder)
        assert model.embed(recording).embeddings.shape == (3, embedder.readout.dimensions)
        with pytest.raises(EegloomError, match="no tokenizer"):
            model.tokenize(recording)
    with pytest.raises(EegloomError, match="names tokenizer, but none was given"):
        train_embedder(*splits, None, tiny_settings("embedder.trunks=[tokenizer]").embedder, job)


class Centred(Trunk):
    def __init__(self, signal, outputs):
        super().__init__(signal)
        self.mix = nn.Linear(len(signal.channels), outputs)

    def fit(self, batches):
        self.centre = torch.cat([signals.std(-1) for signals in batches]).mean(0)

    def forward(self, signals):
        return self.mix(signals.std(-1) - getattr(self, "centre", torch.nan))


def test_the_untrained_twin_is_fitted_as_the_model_is_and_absent_if_nothing_is_trained(
    trained, model, corpora
):
    embedder, _ = trained("trunks=[]", custom=CustomParts({"centred": partial(Centred, outputs=4)}))
    assert validated(model, embedder, corpora).metrics["untrained"]["auroc"] > 0.5
    assert "untrained" not in validated(model, trained("trunks=[amplitude]")[0], corpora).metrics


def test_a_tokenizer_of_other_signals_is_neither_a_trunk_nor_bundled(
    trained, model, cohort, tmp_path
):
    slower = corpora_of(cohort, tmp_path / "corpus", {"rate_hz": 100, "low_pass_hz": 30})
    with pytest.raises(EegloomError, match="rate_hz is 100, but it was trained with 200"):
        trained(on=slower)
    embedder, _ = trained("trunks=[amplitude]", on=slower)
    with pytest.raises(EegloomError, match="rate_hz is 100, but it was trained with 200"):
        Model.bundle(model.tokenizer, embedder)


def test_windows_shorter_than_a_second_are_learnt_from_and_scored(trained, model, cohort, tmp_path):
    corpora = corpora_of(cohort, tmp_path / "corpus", {"window_s": 0.8})
    embedder, _ = trained("label=state", on=corpora)
    assert embedder.config.signal.samples == 160
    assert validated(model, embedder, corpora).metrics["model"]["auroc"] > 0.6
    embedded = Model.bundle(model.tokenizer, embedder).embed(cohort / "sim000_session1_rest.edf")
    assert embedded.probabilities.shape == (15, 2)


def test_the_target_is_inferred_from_the_label_unless_it_is_named(
    trained, cohort, tmp_path, caplog
):
    by_session = corpora_of(cohort, tmp_path / "corpus", by="recording")
    with caplog.at_level("INFO", logger="eegloom"):
        inferred, _ = trained("steps=0", on=by_session)
    named, _ = trained("steps=0", "target=classes", on=by_session)
    assert "'subject' is taken as a target of identity" in caplog.text
    assert not inferred.decision.rule.class_names
    assert len(named.decision.rule.classes) == 10


def test_a_users_trunk_takes_the_place_of_the_automatic_one_of_its_name(trained):
    embedder, _ = trained("label=state", "steps=0", custom=CustomParts({"compact": LineLength}))
    assert isinstance(embedder.trunks["compact"], LineLength)


def test_a_chosen_metric_loss_brings_trunks_that_learn_from_it(trained):
    changes = "losses={ArcFaceLoss: {}}", "hard_pool=2", "steps=2", "effort=best"
    embedder, state = trained("label=state", *changes)
    assert embedder.trunks.trained == ["time", "spectrum", "compact"]
    assert state.training[-1]["loss"] > state.training[-1]["compact"] > 0


@pytest.mark.parametrize("limit", ["null", 3])
def test_a_training_split_without_a_usable_window_is_refused(trained, corpora, limit):
    noisy = replace(corpora["train"], table=corpora["train"].table.copy())
    noisy.table["flagged"] = 1
    with pytest.raises(EegloomError, match="No training window is usable"):
        trained(f"windows_per_person={limit}", on=corpora | {"train": noisy})
