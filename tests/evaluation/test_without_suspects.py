"""The verdict rests on what is left without a suspect source. All signals are simulated."""

import edfio
import numpy as np
import pytest

from eegloom.evaluation.report.verdict import give_verdict
from eegloom.evaluation.statistics.pooling import PooledWindows
from eegloom.evaluation.statistics.scores import Outcomes
from eegloom.evaluation.validate import validate
from eegloom.model import Model
from eegloom.recordings.listing.manifest import Row, write_manifest
from eegloom.targets.classes.classification import Classification
from tests.evaluation.test_explanations import CHANNELS, ONSETS_S, TRIALS, burst, muscle, train
from tests.support import corpora_of, noise, scorecard, summarise, tiny_settings, write_edf

SPREAD = np.array([1, 0.4, 0.4, 0.3, 0.2])[:, None]
ARTEFACTS = {"eyes": lambda onsets_s: burst(onsets_s, 0.4, 0, uv=150), "muscle": muscle}


def record(folder, artefact, brain_uv):
    """Class b has an artefact that reaches every electrode, and a wave at C4."""
    for person in range(8):
        classes = np.random.default_rng(person).permutation(np.resize(["a", "b"], len(ONSETS_S)))
        microvolts = noise(len(CHANNELS), 62, seed=person) / 2
        microvolts += SPREAD * ARTEFACTS[artefact](ONSETS_S[classes == "b"])
        microvolts[CHANNELS.index("C4")] += burst(ONSETS_S[classes == "b"], 0.56, 16, brain_uv)
        events = [edfio.EdfAnnotation(t, None, c) for t, c in zip(ONSETS_S, classes, strict=True)]
        write_edf(folder / f"{person}.edf", microvolts, CHANNELS, annotations=events)
    write_manifest(folder, [Row(path=f"{n}.edf", subject=str(n)) for n in range(8)])
    return folder


@pytest.mark.parametrize(("artefact", "brain_uv"), [("eyes", 0), ("eyes", 25), ("muscle", 0)])
def test_only_a_source_in_the_brain_survives_the_refit(tmp_path, artefact, brain_uv):
    corpora = corpora_of(record(tmp_path / "data", artefact, brain_uv), tmp_path, TRIALS)
    model = Model.bundle(None, train(tmp_path, corpora))
    settings = tiny_settings("evaluation.dependence_windows=0").evaluation
    test = scorecard(validate(model, *corpora.values(), settings).metrics)
    assert test.chance_test.at_chance is False
    assert test.without_suspects.removed == [artefact]
    assert (test.score("without_sources") > 0.8) == bool(brain_uv)
    assert test.at_chance is (not brain_uv)
    assert ("still beats guessing" if brain_uv else "may be chance.") in give_verdict(test).text


def confounded_with_site(share, of_brain):
    """That `share` of 120 people have the class of their site, which the model reads."""
    people = np.arange(120)
    site = people % 2
    true = np.where(people < share * len(people), site, 1 - site)
    names = people.astype(str)
    table = np.rec.fromarrays([names, names, people >= 0], names="subject,recording,clean")

    def answer(classes):
        probabilities = np.where(np.eye(2)[classes], 0.8, 0.2)
        return Classification(PooledWindows(table), np.array(["a", "b"]), true, probabilities)

    systems = {"model": answer(true if of_brain else site), "baseline": answer(site)}
    systems["tangent_space"] = answer(site)
    answers = Outcomes(systems, {"dataset": answer(site)}, "balanced_accuracy", True)
    return scorecard(summarise(answers))


@pytest.mark.parametrize(("of_brain", "score"), [(False, 0.5), (True, 1)])
def test_a_site_is_allowed_for_by_matching(of_brain, score):
    test = confounded_with_site(0.8, of_brain)
    assert (test.without_suspects.matched, test.without_suspects.windows) == (["dataset"], 48)
    assert test.without_suspects.score.value == score
    assert test.at_chance is (not of_brain)


def test_a_perfect_confound_leaves_no_verdict():
    test = confounded_with_site(1, of_brain=True)
    assert test.at_chance is None
    assert "cannot tell the label from the dataset" in give_verdict(test).text
