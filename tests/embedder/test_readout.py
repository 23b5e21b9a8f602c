"""The readout on plain arrays, with no corpus and no network."""

import numpy as np
import pytest
from eegloom.embedder.readout import ClassScoreReadout, CosineReadout
from eegloom.embedder.shares import Evidence, fit_shares, update_shares

from eegloom.targets.folds import Fold, hold_out_groups

PEOPLE = np.repeat(np.arange(12), 40)
CLASSES = np.arange(len(PEOPLE)) % 2


def features_of(labels, signal, seed):
    random = np.random.default_rng(seed)
    means = random.normal(0, signal, (labels.max() + 1, 6))
    return (means[labels] + random.normal(size=(len(labels), 6))).astype(np.float32)


def fitted(readout_class, features, labels, trained=()):
    folds, enrols = [], np.arange(len(PEOPLE)) % 40 < 20
    for held_out in hold_out_groups(PEOPLE, labels):
        masks = ~held_out, held_out & ~enrols, held_out & enrols
        folds.append(Fold(*map(np.flatnonzero, masks)))
    widths = {name: values.shape[1] for name, values in features.items()}
    readout = readout_class(widths, dict.fromkeys(widths, 1), len(set(labels)))
    return readout.fit(features, labels, PEOPLE, folds, trained)


@pytest.mark.parametrize(
    ("readout_class", "labels"), [(CosineReadout, PEOPLE), (ClassScoreReadout, CLASSES)]
)
def test_the_trunk_that_tells_held_out_labels_apart_gets_the_share(readout_class, labels):
    features = {"noise": features_of(labels, 0, 0), "telling": features_of(labels, 1, 1)}
    readout = fitted(readout_class, features, labels)
    assert readout.shares.tolist() == pytest.approx([0, 1], abs=0.2)
    np.testing.assert_allclose(np.linalg.norm(readout.predict(features), axis=1), 1, 1e-5)


def test_a_trained_trunk_gains_nothing_by_knowing_the_windows_that_it_was_trained_on():
    last_fold = hold_out_groups(PEOPLE, CLASSES)[-1]
    memorised = features_of(CLASSES, 1, 0)
    memorised[last_fold] = features_of(CLASSES, 0, 2)[last_fold]
    features = {"honest": features_of(CLASSES, 0.3, 1), "memorised": memorised}
    assert fitted(ClassScoreReadout, features, CLASSES).shares[1] > 0.3
    assert fitted(ClassScoreReadout, features, CLASSES, trained=["memorised"]).shares[1] < 0.05


def evidence_of(*gaps):
    """Eight people's comparisons. Each gap lifts one trunk's genuine scores."""
    random, people = np.random.default_rng(0), np.repeat(np.arange(8), 200)
    genuine = people[:, None] == np.arange(8)
    scores = [(random.normal(size=genuine.shape) + gap * genuine).ravel() for gap in gaps]
    return Evidence(np.stack(scores, 1), genuine.ravel(), np.ones(genuine.size), people.repeat(8))


def test_independent_trunks_share_as_their_gaps_and_a_harmful_one_gets_nothing():
    equal = np.full(3, 1 / 3)
    assert fit_shares(evidence_of(1, 3, -1), equal) == pytest.approx([0.25, 0.75, 0], abs=0.02)
    assert fit_shares(evidence_of(-1, -1, -1), equal).tolist() == equal.tolist()


@pytest.mark.parametrize(("helped", "share"), [(range(8), 0.9), ([0], 0.05)])
def test_on_little_evidence_a_trunk_gains_much_only_if_it_helps_most_people(helped, share):
    gap = 4 * np.isin(np.repeat(np.arange(8), 200), helped)[:, None]
    shares = update_shares(np.array([1, 0]), evidence_of(0.5, gap), least_step=0.1)
    assert shares[1] == pytest.approx(share, abs=0.1)
