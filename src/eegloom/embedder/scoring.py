"""How good a set of vectors is: at recognising people, or at telling classes apart."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.metrics import Trials, balanced_accuracy, cosine_trials, equal_error_rate, top1

_TEMPERATURE = 0.1


def headline(label: str) -> tuple[str, bool]:
    """The metric that judges a model for `label`, and whether higher is better."""
    return ("equal_error_rate", False) if label == "subject" else ("balanced_accuracy", True)


def score(
    vectors: Array, corpus: Corpus, label: str, training_vectors: Array, training: Corpus
) -> dict[str, float]:
    if label == "subject":
        trials = label_trials(vectors, corpus, label, training_vectors, training)
        return {"equal_error_rate": equal_error_rate(trials), "top1": top1(trials)}
    probe = LogisticRegression(class_weight="balanced", max_iter=1000)
    predicted = probe.fit(training_vectors, training.labels(label)).predict(vectors)
    return {"balanced_accuracy": balanced_accuracy(corpus.labels(label), predicted)}


def label_trials(
    vectors: Array, corpus: Corpus, label: str, training_vectors: Array, training: Corpus
) -> Trials:
    """Unseen people are enrolled from their own windows, and anything else from training's."""
    if label == "subject" == corpus.held_out:
        return cosine_trials(vectors, corpus.labels(label), enrolment(corpus)[0])
    labels = np.concatenate([training.labels(label), corpus.labels(label)])
    enrols = np.arange(len(labels)) < len(training)
    return cosine_trials(np.concatenate([training_vectors, vectors]), labels, enrols)


def window_losses(
    vectors: Array, corpus: Corpus, label: str, training_vectors: Array, training: Corpus
) -> Array:
    """Each window's cross-entropy of its own label, with other windows enrolled."""
    labels = corpus.labels(label)
    if label != "subject" or corpus.held_out != "subject":
        return _cross_entropy(label_trials(vectors, corpus, label, training_vectors, training))
    losses, enrols = np.zeros(len(corpus)), enrolment(corpus)[0]
    for side in (enrols, ~enrols):
        if side.any():
            losses[~side] = _cross_entropy(cosine_trials(vectors, labels, side))
    return losses


def _cross_entropy(trials: Trials) -> Array:
    """A label that nobody enrolled counts as a cosine of 0."""
    own = (trials.scores * trials.genuine).sum(1, keepdims=True)
    others = np.where(trials.genuine, 0, np.exp((trials.scores - own) / _TEMPERATURE))
    return np.asarray(np.log1p(others.sum(1)))


def enrolment(corpus: Corpus) -> tuple[Array, int]:
    """Which windows enrol, and how many people had one recording for enrolment and probes alike.

    A person enrols by their first session, else their first recording, else its first half.
    """
    people, sessions = corpus.labels("subject"), corpus.labels("session")
    enrols, halved = np.zeros(len(corpus), bool), 0
    for person in np.unique(people):
        own = np.flatnonzero(people == person)
        for groups in (sessions[own], corpus.table["entry"][own]):
            if (first := groups == groups[0]).sum() < len(own):
                enrols[own[first]] = True
                break
        else:
            enrols[own[: (len(own) + 1) // 2]] = True
            halved += 1
    return enrols, halved
