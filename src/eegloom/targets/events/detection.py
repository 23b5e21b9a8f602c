"""A detector's answers for the scored recordings, with their metrics and their timeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from eegloom.core.arrays import Array, positions_by_number, spread_evenly
from eegloom.metrics import divide
from eegloom.targets.events.matching import Matcher, list_marked
from eegloom.targets.events.rule import EventRule
from eegloom.targets.events.run import Run, WindowProbabilities
from eegloom.targets.outcome import FoldAnswers, Outcome, ScoredWindows, join, join_by_class

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKED, HITS, FALSE_ALARMS, DELAY_S, CHANCE_HITS, CHANCE_ALARMS = range(6)
"""The last axis of `Detection.counts`."""

_SHIFTS = 20
_TIMELINES = 4
_TIMELINE_POINTS = 2000
_MOST_ALARMS_PER_HOUR = 3600
_LONGEST_DELAY_S = 600


@dataclass(frozen=True)
class Detection(Outcome):
    """Each event is counted at the window nearest its middle, so that any group can be scored."""

    classes: Array
    true: Array
    """The position in `classes` of what covers each window's centre."""
    probabilities: Array
    hours: Array
    """The time that each window stands for, which is 0 if it is unanswered."""
    counts: Array
    """As (window, class, count)."""
    scoring: str
    per_window = ("true", "probabilities", "hours", "counts")

    @classmethod
    def score(
        cls,
        answers: WindowProbabilities,
        classes: Array,
        true: Array,
        rule: EventRule,
        matcher: Matcher,
    ) -> Self:
        runs = answers.split(tuple(classes.tolist()), rule.stride_s)
        counts = []
        for entry, run in runs.items():
            counts.append(np.zeros((len(run.start_s), len(classes), 6), np.float32))
            events = rule.find_events(run)
            for number, name in enumerate(run.classes):
                marked = list_marked(answers.windows.entries[entry].marked, name, run)
                found = np.reshape([e[:2] for e in events if e.label == name], (-1, 2))
                _count_events(counts[-1][:, number], run, marked, found, matcher)
        hours = np.concatenate([run.answered for run in runs.values()]) * rule.stride_s / 3600
        arrays = answers.probabilities, hours, np.concatenate(counts)
        return cls(answers.windows, classes, true, *arrays, matcher.scoring)

    @classmethod
    def pool(cls, windows: ScoredWindows, folds: FoldAnswers, system: str) -> Self:
        classes = np.unique(join(folds, "classes"))
        probabilities = join_by_class(folds, system, classes)
        counts = join_by_class(folds, f"{system}.counts", classes)
        true, hours = np.searchsorted(classes, join(folds, "true")), join(folds, f"{system}.hours")
        return cls(windows, classes, true, probabilities, hours, counts, str(folds[0]["scoring"]))

    @property
    def answered(self) -> Array:
        return self.hours > 0

    def measure(self, weights: Array) -> dict[str, float]:
        return _measure(self._sum(weights).sum(0), float(weights @ self.hours))

    def measure_chance(self, weights: Array) -> dict[str, float]:
        """Chance is the same detections, moved in time within each recording."""
        totals = self._sum(weights).sum(0)
        return {"event_f1": event_f1(*totals[[MARKED, CHANCE_HITS, CHANCE_ALARMS]])}

    def measure_lead(self, metric: str) -> float:
        if not self.counts[..., MARKED].any():
            return np.nan
        return self.metrics[metric] - self.measure_chance(np.ones(len(self.windows)))[metric]

    def pair(self, metric: str) -> None:
        return None

    def limits(self, metric: str) -> tuple[float, float]:
        bounds = {
            "false_alarms_per_hour": (0, _MOST_ALARMS_PER_HOUR),
            "onset_delay_s": (-_LONGEST_DELAY_S, _LONGEST_DELAY_S),
        }
        return bounds.get(metric) or super().limits(metric)

    def answers(self) -> dict[str, Array]:
        by_class = {f"p_{name}": self.probabilities[:, n] for n, name in enumerate(self.classes)}
        events, hits, false_alarms = self.counts.sum(1)[:, : FALSE_ALARMS + 1].astype(int).T
        counted = {"hits": hits, "misses": events - hits, "false_alarms": false_alarms}
        return {"true": self.classes[self.true]} | by_class | counted

    def pack(self, system: str) -> dict[str, Any]:
        return {
            system: self.probabilities,
            f"{system}.counts": self.counts,
            f"{system}.hours": self.hours,
            "classes": self.classes,
            "scoring": self.scoring,
        }

    def details(self) -> dict[str, Any]:
        totals, hours = self._sum(np.ones(len(self.windows))), float(self.hours.sum())
        by_class = {
            name: {key: v for key, v in _measure(row, hours).items() if np.isfinite(v)}
            for name, row in zip(self.classes.tolist(), totals, strict=True)
            if row.any()
        }
        events = round(totals[:, MARKED].sum())
        facts = {"scoring": self.scoring, "events": events, "hours": hours, "by_class": by_class}
        return {"detection": facts}

    def draw_scores(self) -> "Figure":
        from matplotlib.figure import Figure  # Matplotlib is slow to import.

        from eegloom.plots import add_legend

        names, numbers = self.windows.numbered("recording")
        shown = spread_evenly(len(names), _TIMELINES)
        figure = Figure(figsize=(11, 0.6 + 1.7 * len(shown)), layout="constrained")
        by_recording = positions_by_number(numbers)
        for axes, number in zip(
            figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True
        ):
            self.subset(by_recording[number])._draw_timeline(axes, self._event_classes)
            axes.set_title(f"{names[number]:.90}", parse_math=False, fontsize="medium", loc="left")
        figure.axes[-1].set_xlabel("Minutes, at the start of each window")
        add_legend(figure.axes[0])
        return figure

    @classmethod
    def draw_errors(cls, systems: Mapping[str, Self]) -> "Figure":
        from eegloom.plots import add_legend, escape_math, new_figure

        figure, axes = new_figure("Events on the test split", "False alarms an hour", "Sensitivity")
        for title, outcome in systems.items():
            scores = outcome.metrics
            point = scores["false_alarms_per_hour"], scores["sensitivity"]
            axes.scatter(*point, label=escape_math(title), clip_on=False)
        axes.set(xlim=(0, None), ylim=(0, 1))
        add_legend(axes)
        return figure

    def _draw_timeline(self, axes: "Axes", classes: Array) -> None:
        minutes = self.windows.table["start_s"] / 60
        starts = np.unique(spread_evenly(len(minutes), _TIMELINE_POINTS))
        for values, label, colour in (
            (np.isin(self.true, classes), "Marked", "#bee3f8"),
            (~self.answered, "Unusable", "#cbd5e0"),
        ):
            heights = np.maximum.reduceat(values, starts)
            axes.fill_between(minutes[starts], heights, step="post", color=colour, label=label)
        probabilities = np.where(self.answered, self.probabilities[:, classes].sum(1), np.nan)
        peaks = np.fmax.reduceat(probabilities, starts)
        axes.plot(minutes[starts], peaks, color="#1c2430", linewidth=0.7, label="Probability")
        columns = self.answers()
        for name, label, marker, colour in (
            ("hits", "Hit", "o", "#2f855a"),
            ("misses", "Miss", "x", "#c53030"),
            ("false_alarms", "False alarm", "v", "#dd6b20"),
        ):
            at = minutes[columns[name] > 0]
            axes.scatter(at, np.full(len(at), 1.1), 18, colour, marker=marker, label=label)
        axes.set(ylim=(0, 1.2), yticks=[0, 1])
        axes.spines[["top", "right"]].set_visible(False)

    @property
    def _event_classes(self) -> Array:
        return np.flatnonzero(self.counts.any((0, 2)))

    @cached_property
    def _counted(self) -> Array:
        return np.flatnonzero(self.counts.any((1, 2)))

    def _sum(self, weights: Array) -> Array:
        """Return the weighted (class, count) totals."""
        return np.tensordot(weights[self._counted], self.counts[self._counted], 1)


def event_f1(marked: float, hits: float, false_alarms: float) -> float:
    return divide(2 * hits, marked + hits + false_alarms)


def _measure(totals: Array, hours: float) -> dict[str, float]:
    marked, hits, false_alarms, delay_s = totals[: DELAY_S + 1]
    return {
        "event_f1": event_f1(marked, hits, false_alarms),
        "sensitivity": divide(hits, marked),
        "precision": divide(hits, hits + false_alarms),
        "false_alarms_per_hour": divide(false_alarms, hours),
        "onset_delay_s": divide(delay_s, hits),
    }


def _count_events(counts: Array, run: Run, marked: Array, found: Array, matcher: Matcher) -> None:
    """Add one class's events in one recording to its (window, count) array."""

    def add(column: int, spans: Array, values: Array | float = 1) -> None:
        nearest = np.searchsorted(run.centre_s + run.stride_s / 2, spans.mean(1))
        np.add.at(counts[:, column], nearest.clip(max=len(counts) - 1), values)

    matches = matcher.match(marked, found)
    add(MARKED, matches.marked)
    add(HITS, matches.marked, np.isfinite(matches.delays_s))
    add(DELAY_S, matches.marked, np.nan_to_num(matches.delays_s))
    add(FALSE_ALARMS, matches.false_alarms)
    # Whole windows are shifted, so that detections stay within the time that was scored.
    middles = np.searchsorted(run.centre_s, found.mean(1))
    around_s = found - found.mean(1, keepdims=True)
    for shift in np.random.default_rng(0).integers(len(counts), size=_SHIFTS):
        moved = run.centre_s[(middles + shift) % len(counts), None] + around_s
        by_chance = matcher.match(marked, np.sort(moved.clip(min=0), axis=None).reshape(-1, 2))
        counts[0, CHANCE_HITS] += by_chance.hits / _SHIFTS
        counts[0, CHANCE_ALARMS] += len(by_chance.false_alarms) / _SHIFTS
