"""How a BCI's commands fared, counted in the row of each cue's first window."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eegloom.core.arrays import Array
from eegloom.metrics import divide
from eegloom.targets.outcome import FoldAnswers, ScoredWindows, join

_RATIOS = {
    "hits": ("hits", "cues"),
    "wrong_commands": ("wrong", "cues"),
    "false_commands_per_minute": ("false", "idle_minutes"),
    "latency_s": ("latency_s", "hits"),
    "trial_s": ("trial_s", "cues"),
}
"""Each metric, as the total of one count over that of another."""
_HIGHEST = {"false_commands_per_minute": 60, "latency_s": 60, "trial_s": 60}


@dataclass(frozen=True)
class CommandCounts:
    windows: ScoredWindows
    counts: Mapping[str, Array]
    """Each has a row for each window. `right_at` has a column for each of `times_s`."""
    times_s: Array

    @classmethod
    def pool(cls, windows: ScoredWindows, folds: FoldAnswers) -> dict[str, Self]:
        """Join what `pack` gave for each system."""
        keys = [key.split(".") for key in folds[0] if key.startswith("commands.")]
        return {
            system: cls(
                windows,
                {n: join(folds, f"commands.{s}.{n}") for _, s, n in keys if s == system},
                folds[0]["command_times_s"],
            )
            for system in dict.fromkeys(key[1] for key in keys)
        }

    def pack(self, system: str) -> dict[str, Any]:
        counts = {f"commands.{system}.{name}": values for name, values in self.counts.items()}
        return counts | {"command_times_s": self.times_s}

    def measure(self, weights: Array) -> dict[str, float]:
        return {
            metric: divide(weights @ self.counts[part], weights @ self.counts[whole])
            for metric, (part, whole) in _RATIOS.items()
            if part in self.counts
        }

    @property
    def metrics(self) -> dict[str, float]:
        return self.measure(np.ones(len(self.windows)))

    def limits(self, metric: str) -> tuple[float, float]:
        return 0, max(_HIGHEST.get(metric, 1), self.metrics[metric])

    def count_cases(self, units: Array) -> None:
        return None

    @property
    def accuracy_by_time(self) -> list[tuple[float, float]]:
        """The share of the cues that are right by each time after the cue."""
        shares = self.counts["right_at"].sum(0) / max(self.counts["cues"].sum(), 1)
        return list(zip(self.times_s.tolist(), shares.tolist(), strict=True))
