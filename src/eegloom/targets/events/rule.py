"""The rules for continuous EEG that are saved with a classifier."""

import math
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.section import Section
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.targets.events.criterion import Criterion
from eegloom.targets.events.run import Run
from eegloom.targets.events.settings import CommandSettings, Scoring

_SAME_OVERLAP = 0.5


class FoundEvent(NamedTuple):
    onset_s: float
    stop_s: float
    label: str
    probability: float
    """The highest of its windows, where classes are taken to be equally common."""

    def is_same_as(self, earlier: "FoundEvent") -> bool:
        """Return whether most of their joint time is shared. A brief event in a long one is not."""
        shared_s = min(self.stop_s, earlier.stop_s) - self.onset_s
        return shared_s > _SAME_OVERLAP * (max(self.stop_s, earlier.stop_s) - earlier.onset_s)


class EventRule(Section):
    """A criterion for each class but the idle one. It gives a file's events, and live commands."""

    stride_s: float
    """The step between the windows that it was fitted on, and must be given."""
    criteria: dict[str, Criterion]
    scoring: Scoring | None = None
    """How a detector of events was scored in its fit."""
    commands: CommandSettings | None = None
    """What a BCI's rule was fitted for."""
    baseline_criterion: Criterion | None = None
    """A BCI's baseline: a plain threshold, for the same rate of false commands."""

    @property
    def memory(self) -> int:
        """The number of latest windows that decide whether a command is due."""
        return max(
            c.background + c.smoothing + c.min_windows + 2 * c.max_dip + 2
            for c in self.criteria.values()
        )

    def fits(self, settings: PreprocessSettings) -> bool:
        """Return whether these settings cut the windows that the rule was fitted on."""
        return settings.stride_samples == round(self.stride_s * settings.rate_hz)

    def with_criterion(self, criterion: Criterion) -> "EventRule":
        return self.model_copy(update={"criteria": dict.fromkeys(self.criteria, criterion)})

    def find_events(self, run: Run) -> list[FoundEvent]:
        """Return the events in order. Where two classes find the same one, the likelier has it."""
        found = []
        for name, criterion in self.criteria.items():
            probabilities = run.probabilities[:, run.classes.index(name)]
            for start_s, stop_s in criterion.find_spans(run, name).tolist():
                first, stop = np.searchsorted(run.centre_s, [start_s, stop_s])
                peak = float(probabilities[max(first - 1, 0) : stop + 1].max())
                found.append(FoundEvent(start_s, stop_s, name, peak))
        events: list[FoundEvent] = []
        for event in sorted(found):
            if events and event.is_same_as(events[-1]):
                event = max(event, events.pop(), key=lambda each: each.probability)
            events.append(event)
        return sorted(events)

    def find_commands(self, run: Run, first: int = 0, last_s: float = -math.inf) -> Array:
        """Return the command that each window gives at its end, or empty text.

        Windows before `first` give none, and the last command before those came at `last_s`. A
        class must lose its evidence before it gives a second command.
        """
        due = sorted(
            (window, -criterion.measure_evidence(run, name)[window], name)
            for name, criterion in self.criteria.items()
            for window in criterion.find_bouts(run, name).confirming.tolist()
            if window >= first
        )
        commands = np.zeros(len(run.start_s), np.array(run.classes).dtype)
        refractory_s = self.commands.refractory_s if self.commands else 0
        for window, _, name in due:
            if run.end_s[window] - last_s > refractory_s + 1e-6:
                commands[window], last_s = name, run.end_s[window]
        return commands


class StoppingRule(Section):
    """A sequential probability ratio test over the windows of one cued trial.

    Wald (1945), Annals of Mathematical Statistics 16:117.
    """

    stride_s: float
    windows: int
    """How many a whole trial has."""
    margin: float
    """The lead in summed log probability at which a trial stops."""

    def decide(self, probabilities: Array) -> tuple[int, int] | None:
        """Return the window at which a trial's (window, class) answers stop it, and the class.

        None means that it goes on or, after its last window, that it has no answer.
        """
        leaders, leads = accumulate(probabilities)
        is_due = (leads > self.margin) | (np.arange(len(leads)) == self.windows - 1)
        stops = np.flatnonzero(is_due & (leads > 0))
        return (int(stops[0]), int(leaders[stops[0]])) if len(stops) else None


def accumulate(probabilities: Array) -> tuple[Array, Array]:
    """Return the leading class after each of a trial's windows, and its lead over the second.

    An unanswered window has a lead of 0, so that it never ends a trial with a command.
    """
    totals = np.log(probabilities.astype(float) + 1e-300).cumsum(0)
    second, first = np.sort(totals, axis=1)[:, -2:].T
    return totals.argmax(1), (first - second) * (np.ptp(probabilities, axis=1) > 1e-6)
