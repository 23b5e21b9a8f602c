"""How often each test of a cross-validation finds an effect, in simulated features.

python -m benchmarks.null_tests [STUDIES]

Each study has 18 people in three stratified folds, with 12 windows each. People differ by as much
as a person's windows do, and a ridge regression is really fitted in each fold.
"""

import sys
from collections.abc import Callable

import numpy as np
import torch

from eegloom.core.arrays import Array, as_table
from eegloom.evaluation.analyses.over_time import find_clusters
from eegloom.evaluation.analyses.permutations import SolvedFold, find_smoother, permute_labels
from eegloom.evaluation.statistics.comparison import estimate_paired

_PEOPLE = np.repeat(np.arange(18), 12)
_FOLDS = _PEOPLE // 2 % 3
_DIAGNOSES, _TRIALS = _PEOPLE % 2, np.arange(len(_PEOPLE)) % 2
_FEATURES, _TIMES = 8, 20


def simulate_folds(random: np.random.Generator, labels: Array, effect: float) -> list[SolvedFold]:
    features = random.normal(size=(18, _FEATURES))[_PEOPLE] + effect * labels[:, None]
    features += random.normal(size=features.shape)
    names = {"subject": _PEOPLE, "recording": _PEOPLE, "event": np.arange(len(labels))}
    table, folds = as_table(names | {"label": labels}), []
    for is_test in np.arange(3)[:, None] == _FOLDS:
        ordered = torch.from_numpy(features[np.argsort(is_test, kind="stable")])
        smoother = find_smoother(ordered, (~is_test).sum())
        folds.append(SolvedFold(table[~is_test], table[is_test], smoother[None]))
    return folds


def score_people(folds: list[SolvedFold]) -> Array:
    """Return each person's accuracy, in the order of their numbers."""
    hits = np.zeros(len(_PEOPLE))
    for training, test, smoother in folds:
        hits[test["event"]] = (smoother[0] @ training["label"] > 0) == test["label"]
    return np.asarray(hits.reshape(18, -1).mean(1))


def permuting(labels: Array, level: str) -> Callable[[np.random.Generator, float], float]:
    def test(random: np.random.Generator, effect: float) -> float:
        result = permute_labels(simulate_folds(random, labels, effect), 39)
        return float(getattr(result, level).p_value)

    return test


def compare_diagnoses(random: np.random.Generator, effect: float) -> float:
    """Both methods have a weak effect in features of their own. One also has `effect`."""
    ours, theirs = (score_people(simulate_folds(random, _DIAGNOSES, 0.3 + e)) for e in (effect, 0))
    return estimate_paired(ours - theirs, np.arange(18) % 2)[2]


def compare_trials(random: np.random.Generator, effect: float) -> float:
    ours, theirs = (score_people(simulate_folds(random, _TRIALS, 0.3 + e)) for e in (effect, 0))
    return estimate_paired(ours - theirs, np.zeros(18))[2]


def decode_over_time(random: np.random.Generator, effect: float) -> float:
    """The signals change at every second time, and the effect lasts for four times."""
    effects = effect * np.isin(np.arange(_TIMES // 2), [4, 5])
    scores = [score_people(simulate_folds(random, _TRIALS, each)) for each in effects]
    clusters = find_clusters(np.repeat(scores, 2, axis=0).T - 0.5, np.arange(_TIMES))
    return min((cluster.p_value for cluster in clusters), default=1)


TESTS = {
    "Permutations of people, by window": (permuting(_DIAGNOSES, "by_window"), 1.0),
    "Permutations of people, by person": (permuting(_DIAGNOSES, "by_person"), 1.0),
    "Permutations of trials": (permuting(_TRIALS, "by_window"), 0.4),
    "Comparing two methods, for a diagnosis": (compare_diagnoses, 2.0),
    "Comparing two methods, for trials": (compare_trials, 1.0),
    "Clusters over time": (decode_over_time, 0.6),
}
"""Each test, and its planted effect in standard deviations of the windows' noise."""


def main(studies: int) -> None:
    print(f"Findings in {studies} simulated studies: without an effect, and with one")
    for title, (test, effect) in TESTS.items():
        random = np.random.default_rng(0)
        rates = [np.mean([test(random, e) <= 0.05 for _ in range(studies)]) for e in (0, effect)]
        print(f"{title:42}{rates[0]:7.1%}{rates[1]:7.1%}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
