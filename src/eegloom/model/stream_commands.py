"""Commands from a stream's answers, as those arrive."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.targets.events.rule import EventRule, StoppingRule
from eegloom.targets.events.run import Run


class Window(NamedTuple):
    start_s: float
    label: str = ""
    trial: int = 0
    """The number of the mark that it belongs to."""
    step: int = 0
    """Its place among that trial's windows."""


class FreeCommands:
    """Commands at any time. They are those that the rule finds in a whole recording."""

    def __init__(self, rule: EventRule, classes: tuple[str, ...], window_s: float) -> None:
        self._rule, self._last_s = rule, -math.inf
        self._recent = Run(
            np.empty(0), np.empty((0, len(classes))), classes, window_s, rule.stride_s
        )

    def decide(self, windows: Sequence[Window], probabilities: Array) -> Array:
        """Return the command of each new window, or empty text."""
        recent, memory = self._recent, self._rule.memory
        start_s = np.append(recent.start_s[-memory:], [window.start_s for window in windows])
        answers = np.vstack([recent.probabilities[-memory:], probabilities])
        self._recent = run = Run(start_s, answers, recent.classes, recent.window_s, recent.stride_s)
        first = len(start_s) - len(windows)
        commands = self._rule.find_commands(run, first, self._last_s)
        self._last_s = run.end_s[commands != ""].max(initial=self._last_s)
        return commands[first:]


class CuedCommands:
    """One command for each trial, at the first window that gives enough evidence."""

    def __init__(self, rule: StoppingRule, classes: tuple[str, ...]) -> None:
        self._rule, self._classes = rule, classes
        self._open: defaultdict[int, list[Array]] = defaultdict(list)

    def decide(self, windows: Sequence[Window], probabilities: Array) -> Array:
        """Return the command of each new window, or empty text."""
        commands = []
        for window, answer in zip(windows, probabilities, strict=True):
            (so_far := self._open[window.trial]).append(answer)
            stop = self._rule.decide(np.array(so_far))
            commands.append(self._classes[stop[1]] if stop and stop[0] == len(so_far) - 1 else "")
            if window.step == self._rule.windows - 1:
                del self._open[window.trial]
        return np.array(commands, str)
