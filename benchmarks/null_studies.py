"""How often the verdict finds that a model beats guessing, without an effect and with one.

python -m benchmarks.null_studies [STUDIES]

A study has no EEG. Its answers are drawn, with errors that people and recordings share.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import softmax

from eegloom.core.arrays import Array
from eegloom.evaluation.statistics.chance import FOLDS_INFLATION, compare_with_chance
from eegloom.evaluation.statistics.pooling import PooledWindows
from eegloom.targets.classes.classification import Classification
from eegloom.targets.identity.recognition import Recognition
from eegloom.targets.outcome import Outcome
from eegloom.targets.value import Regression, Regressor

PEOPLE = 2, 3, 4, 8, 30
WINDOWS = 48
"""For each person."""


class Design(NamedTuple):
    simulate: Callable[[int, float, Generator], Outcome]
    """From the number of people and the size of the effect, to a test's answers."""
    metric: str
    effect: float
    """The size that counts as a real effect."""
    inflation: float = 1


def list_windows(people: int, recordings_each: int = 1) -> PooledWindows:
    numbers = np.arange(people * WINDOWS)
    columns = [numbers // WINDOWS, numbers * recordings_each // WINDOWS]
    return PooledWindows(np.rec.fromarrays(columns, [("subject", int), ("recording", int)]))


def draw_errors(windows: PooledWindows, columns: int, shared: float, random: Generator) -> Array:
    """Return (window, column) noise that drifts, with an offset for each person and recording."""
    errors = lfilter([0.8], [1, -0.6], random.normal(size=(len(windows), columns)), axis=0)
    for owners in map(windows.labels, ("subject", "recording")):
        errors += random.normal(0, shared, (owners.max() + 1, columns))[owners]
    return np.asarray(errors)


def classify(windows: PooledWindows, true: Array, scores: Array) -> Classification:
    return Classification(windows, np.arange(scores.shape[1]), true, softmax(scores, axis=1))


def simulate_diagnosis(people: int, effect: float, random: Generator, share: float) -> Outcome:
    windows = list_windows(people)
    true = (random.permutation(people) < max(1, share * people // 1))[windows.labels("subject")] * 1
    return classify(windows, true, effect * np.eye(2)[true] + draw_errors(windows, 2, 1, random))


def simulate_states(people: int, effect: float, random: Generator, recordings: int) -> Outcome:
    windows = list_windows(people, recordings)
    true = windows.labels("recording") % 2
    return classify(windows, true, effect * np.eye(2)[true] + draw_errors(windows, 2, 1, random))


def simulate_trials(people: int, effect: float, random: Generator, cycle: list[int]) -> Outcome:
    """Without an effect, a model of two classes reads some people rightly, and as many wrongly."""
    windows, classes = list_windows(people, 2), max(cycle) + 1
    true = random.permuted(np.resize(cycle, (people, WINDOWS)), axis=1).ravel()
    spread = 0.3 if classes == 2 else 0.2 * effect
    effects = random.normal(effect, spread, (people, 1))[windows.labels("subject")]
    scores = effects * np.eye(classes)[true] + draw_errors(windows, classes, 0.3, random)
    return classify(windows, true, scores)


def simulate_value(people: int, effect: float, random: Generator) -> Outcome:
    """The values are skewed, so that a constant below their mean has a lower error than it."""
    windows = list_windows(people)
    true = random.exponential(size=people)[windows.labels("subject")]
    predicted = 0.7 + effect * (true - 0.7) + 0.2 * draw_errors(windows, 1, 1, random)[:, 0]
    return Regression(windows, true, predicted, Regressor(mean=1, deviation=1), np.isnan(true))


def simulate_identity(people: int, effect: float, random: Generator) -> Outcome:
    windows = list_windows(people)
    true = windows.labels("subject")
    scores = effect * np.eye(people)[true] + draw_errors(windows, people, 1, random)
    return Recognition(windows, np.arange(people), true, scores, np.zeros(len(true)), 0)


def simulate_folds(people: int, effect: float, random: Generator) -> Outcome:
    """Leave out each person in turn, and fit the difference of the class means on the others."""
    windows = list_windows(people, 2)
    owners, true = windows.labels("subject"), windows.labels("recording") % 2
    features = effect * (true[:, None] - 0.5) + draw_errors(windows, 20, 1, random)
    differences = (features * (2 * true[:, None] - 1)).reshape(people, WINDOWS, -1).mean(1)
    scores = (features * (differences.sum(0) - differences)[owners]).mean(1)
    return classify(windows, true, np.c_[-scores, scores])


_ACCURACY = "balanced_accuracy"
DESIGNS = {
    "A diagnosis, half have it": Design(partial(simulate_diagnosis, share=0.5), _ACCURACY, 2),
    "A diagnosis, a quarter have it": Design(partial(simulate_diagnosis, share=0.25), _ACCURACY, 2),
    "A value of the person": Design(simulate_value, "mean_absolute_error", 0.7),
    "Identity": Design(simulate_identity, "equal_error_rate", 5),
    "States, 2 recordings each": Design(partial(simulate_states, recordings=2), _ACCURACY, 2),
    "States, 6 recordings each": Design(partial(simulate_states, recordings=6), _ACCURACY, 2),
    "Trials of 4 classes": Design(partial(simulate_trials, cycle=[0, 1, 2, 3]), _ACCURACY, 2.1),
    "Trials, 1 in 6 a target": Design(partial(simulate_trials, cycle=[0] * 5 + [1]), "auroc", 0.9),
    "States, cross-validated": Design(simulate_folds, _ACCURACY, 0.7, FOLDS_INFLATION),
}


def run_studies(design: Design, people: int, effect: float, studies: int) -> list[bool | None]:
    """Return each study's `at_chance`."""
    random = np.random.default_rng(0)
    outcomes = (design.simulate(people, effect, random) for _ in range(studies))
    return [compare_with_chance(o, design.metric, design.inflation).at_chance for o in outcomes]


def _format_findings(design: Design, people: int, studies: int) -> str:
    null = run_studies(design, people, 0, studies)
    if null.count(None) == studies:
        return "no verdict"
    real = run_studies(design, people, design.effect, studies // 5)
    return f"{null.count(False) / len(null):.1%} / {real.count(False) / len(real):.0%}"


def main(studies: int = 200) -> None:
    print("Studies with a finding, without an effect / with one, by the number of test people")
    print("| Label | Score with the effect |", *(f"{people} |" for people in PEOPLE))
    for name, design in DESIGNS.items():
        example = design.simulate(100, design.effect, np.random.default_rng(0))
        score = example.metrics[design.metric]
        cells = (f"{_format_findings(design, people, studies)} |" for people in PEOPLE)
        print(f"| {name} | {design.metric} {score:.2f} |", *cells, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
