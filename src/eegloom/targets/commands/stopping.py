"""Stopping a cued trial early: fitting the margin of evidence, and scoring it."""

import math
from dataclasses import replace

import numpy as np

from eegloom.core.arrays import Array
from eegloom.corpus.store import EVENT, Corpus
from eegloom.targets.base import AnswerHeldOut
from eegloom.targets.classes.classifier import Classifier
from eegloom.targets.events.rule import StoppingRule, accumulate
from eegloom.targets.events.run import WindowProbabilities

_TOLERATED_LOSS = 0.005  # Of accuracy, against waiting for the end of each trial.
_WALD_MARGIN = math.log((1 - _TOLERATED_LOSS) / _TOLERATED_LOSS)
_MARGINS = _WALD_MARGIN * np.geomspace(1, 100, 60)


def fit_stopping(classifier: Classifier, training: Corpus, answer: AnswerHeldOut) -> Classifier:
    """Take Wald's margin, or a wider one if held-out trials lose accuracy at that.

    Windows that overlap are not independent, and so overstate their summed evidence.
    """
    settings, held_out = training.settings, answer(classifier, lambda trials: trials)
    for margin in _MARGINS.tolist():
        rule = StoppingRule(
            stride_s=settings.rounded_stride_s,
            windows=settings.windows_per_trial,
            margin=margin,
        )
        counts = [count_stops(rule, each, classifier.class_names) for each in held_out]
        lost = sum(c["right_at"][:, -1].sum() - c["hits"].sum() for c in counts)
        if lost <= _TOLERATED_LOSS * sum(c["cues"].sum() for c in counts):
            break
    return replace(classifier, stopping_rule=rule)


def count_stops(
    rule: StoppingRule, answers: WindowProbabilities, classes: tuple[str, ...]
) -> dict[str, Array]:
    """Score each trial, in the row of its first window. `right_at` has a column for each window."""
    table, labels = answers.windows.table, answers.windows.labels(EVENT)
    counts = {
        name: np.zeros(len(table)) for name in ("cues", "hits", "wrong", "latency_s", "trial_s")
    }
    counts["right_at"] = np.zeros((len(table), rule.windows))
    keys = table["entry"].astype(np.int64) * 2**32 + table["event_number"]
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if not len(rows):
            continue
        first, probabilities = rows[0], answers.probabilities[rows[: rule.windows]]
        leaders, leads = accumulate(probabilities)
        is_right = (np.array(classes)[leaders] == labels[first]) & (leads > 0)
        counts["right_at"][first] = np.pad(is_right, (0, rule.windows - len(is_right)), "edge")
        stop = rule.model_copy(update={"windows": len(is_right)}).decide(probabilities)
        window = stop[0] if stop else len(is_right) - 1
        end_s = table["start_s"][rows[window]] + answers.windows.settings.window_s
        counts["cues"][first], counts["hits"][first] = 1, is_right[window]
        counts["wrong"][first] = bool(stop) and not is_right[window]
        counts["trial_s"][first] = end_s - table["event_onset_s"][first]
        counts["latency_s"][first] = counts["trial_s"][first] * is_right[window]
    return counts
