"""Detecting events: sliding windows are classified, and a criterion joins them into events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eegloom.core.arrays import Array, positions_by_number, spread_evenly
from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.corpus.store import Corpus
from eegloom.targets.base import AnswerHeldOut, Target, WindowVectors
from eegloom.targets.baselines import BandPowerThreshold, Baseline, LogSpectra
from eegloom.targets.classes.classifier import Classifier
from eegloom.targets.classes.target import ClassesTarget
from eegloom.targets.decision import Decision
from eegloom.targets.events.criterion import Criterion, Objective, exceed_rate, search_criterion
from eegloom.targets.events.detection import Detection, event_f1
from eegloom.targets.events.matching import Matcher, choose_scoring, list_marked
from eegloom.targets.events.rule import EventRule
from eegloom.targets.events.run import Run, WindowProbabilities
from eegloom.targets.predicted import PredictedTarget

_NEVER = 1000  # Log odds that no window reaches.
# A criterion's lengths are tried at these shares of a typical event.
_LENGTHS = {
    "background": (6, 20, 60),
    "smoothing": (0.3, 0.6, 1),
    "min_windows": (0.2, 0.4, 0.7),
    "max_dip": (0.2, 0.5, 1),
    "padding": (-0.4, -0.2, -0.1, 0.1, 0.2, 0.4),
}


@dataclass(frozen=True)
class EventsTarget(PredictedTarget):
    """Windows are learned as classes, of which the background is one. Events are scored."""

    validation_metrics = ClassesTarget.validation_metrics
    headline = "event_f1"
    readout = "probabilities"
    rule = Classifier
    trunks = ("time_course", "filter_bank", "band_power")
    has_controls = False
    explanations = ("averages",)
    task = "Detecting events"
    pool = staticmethod(Detection.pool)

    @property
    def by_window(self) -> Target:
        return ClassesTarget(self.label, rare_events=True)

    def encode(self, windows: Corpus, training: Corpus, validation: Corpus) -> Array:
        return self.by_window.encode(windows, training, validation)

    def sample(self, windows: Corpus, count: int, *, keeps_labels: bool = True) -> Corpus:
        """Take as many windows of each class, as far as they go, since events may be rare."""
        if windows.settings.event_windows != "sliding":
            raise EegloomError("embedder.target is events, so set event_windows to sliding.")
        by_class, kept = sorted(positions_by_number(self.strata(windows)), key=len), []
        for number, rows in enumerate(by_class):
            kept.append(rows[spread_evenly(len(rows), math.ceil(count / (len(by_class) - number)))])
            count = max(1, count - len(kept[-1]))
        return windows.subset(np.sort(np.concatenate(kept)))

    def baselines(self, training: Corpus) -> dict[str, type[Baseline]]:
        return {"band_power": BandPowerThreshold, "baseline": LogSpectra}

    def fit_decision(self, training: WindowVectors, validation: WindowVectors) -> Decision:
        decision = self.by_window.fit_decision(training, validation)
        assert isinstance(decision.rule, Classifier)
        return replace(decision, rule=replace(decision.rule, priors=None))

    def fit_on_runs(self, decision: Decision, training: Corpus, answer: AnswerHeldOut) -> Decision:
        """Fit each class's criterion on the recordings that the readout's folds hold out."""
        settings, detection, classifier = training.settings, self.detection, decision.rule
        assert isinstance(classifier, Classifier)
        scoring = detection.scoring
        if scoring == "auto":
            scoring = choose_scoring(entry.marked for entry in training.entries)
        stride_s, matcher = settings.rounded_stride_s, Matcher(scoring, detection.least_overlap)
        recordings = [
            (run, answers.windows.entries[entry].marked)
            for answers in answer(classifier, lambda windows: windows)
            for entry, run in answers.split(classifier.class_names, stride_s).items()
        ]
        runs = [run for run, _ in recordings]
        names = [name for name in classifier.class_names if name != settings.background]
        rate = detection.false_alarms_per_hour and detection.false_alarms_per_hour / len(names)
        criteria = {
            name: _fit_criterion(
                name, runs, [list_marked(e, name, run) for run, e in recordings], matcher, rate
            )
            for name in names
        }
        rule = EventRule(stride_s=stride_s, criteria=criteria, scoring=scoring)
        return replace(decision, rule=replace(classifier, event_rule=rule))

    def score_validation(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> tuple[dict[str, float], Array]:
        return self.by_window.score_validation(scored, training, decision)

    def score_test(
        self, scored: WindowVectors, training: WindowVectors, decision: Decision
    ) -> Detection:
        """Detect events in whole recordings. Those of a class that training lacked are missed."""
        classifier, windows = decision.rule, scored.windows
        assert isinstance(classifier, Classifier)
        rule, (names, numbers) = classifier.event_rule, windows.numbered(self.label)
        assert rule
        assert rule.scoring
        classes = np.union1d(classifier.classes, names)
        known = np.searchsorted(classes, classifier.classes)
        probabilities = np.zeros((len(windows), len(classes)), np.float32)
        for positions, vectors in scored.batches():
            probabilities[np.ix_(positions, known)] = classifier.probabilities(vectors)
        true = np.searchsorted(classes, names)[numbers]
        matcher = Matcher(rule.scoring, self.detection.least_overlap)
        return Detection.score(
            WindowProbabilities(windows, probabilities), classes, true, rule, matcher
        )

    def _can_fit(self, training: Corpus, fitted: Array) -> bool:
        return ClassesTarget(self.label)._can_fit(training, fitted)

    def _can_score(self, training: Corpus, validation: Corpus) -> Array:
        return ClassesTarget(self.label)._can_score(training, validation)


def _fit_criterion(
    name: str, runs: Sequence[Run], marked: Sequence[Array], matcher: Matcher, rate: float | None
) -> Criterion:
    """Aim for the best F1 or, given a `rate` of false alarms an hour, for the most hits.

    Both are weighted by the root of the hits' mean overlap. Otherwise each detection would be
    stretched as far as it still counts as a hit.
    """
    durations_s, stride_s = np.diff(np.concatenate(marked))[:, 0], runs[0].stride_s
    hours = sum(run.answered.sum() for run in runs) * stride_s / 3600
    if not hours:  # No trunk beats guessing, so no window is answered.
        return Criterion()
    if not len(durations_s):
        log.warning(
            "No held-out recording has an event of '%s', so a system never detects it.", name
        )
        return Criterion(threshold=_NEVER)
    if rate and rate * hours < 1:
        log.warning(
            "%.2g held-out hours cannot show %g false alarms an hour for '%s'. The threshold gives "
            "none in them, but the true rate may be %.2g or more.",
            *(hours, rate, name, 1 / hours),
        )

    def score(criterion: Criterion) -> Objective:
        totals = np.zeros(4)
        for run, events in zip(runs, marked, strict=True):
            matches = matcher.match(events, criterion.find_spans(run, name))
            totals += len(matches.marked), matches.hits, len(matches.false_alarms), matches.overlap
        f1 = event_f1(*totals[:3]) * np.sqrt(totals[3] / max(totals[1], 1))
        return (
            (-exceed_rate(totals[2], hours, rate), np.sqrt(totals[1] * totals[3]), f1)
            if rate
            else (f1,)
        )

    typical = float(np.median(durations_s)) / stride_s
    choices: Mapping[str, Any] = {
        key: [s * typical if key == "padding" else max(1, round(s * typical)) for s in shares]
        for key, shares in _LENGTHS.items()
    }
    share = durations_s.sum() / 3600 / hours
    return search_criterion(choices, score, runs, [name], min(0.9, max(5 * share, 0.05)))
