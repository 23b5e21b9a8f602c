"""Sleep stages: knowing them by their names, the summary of a night, and its hypnogram."""

import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.metrics import divide

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STAGES = ("w|wk|wake|awake", "r|rem", "1", "2|1.?2|light|nrem|a?sleep", "3|3.?4|deep|sws", "4")
"""In the order of a hypnogram, from the top."""
_SHORTEST_EPOCH_S = 10


class Night(NamedTuple):
    """One recording's epochs. An epoch without a stage has empty text."""

    start_s: Array
    stages: Array
    epoch_s: float

    def summarise(self) -> dict[str, float | None]:
        """Return the AASM's usual measures in minutes, from the first epoch to the last.

        A time that the night does not have is None. Time with no answer, or with a class that is no
        stage, is neither wake nor sleep.
        """
        minutes = np.diff(self.start_s, append=np.inf).clip(max=self.epoch_s) / 60
        names, numbers = np.unique(self.stages, return_inverse=True)
        ranks = np.array([_rank(name) for name in names])[numbers]
        is_staged, since_start = ranks >= 0, (self.start_s - self.start_s[0]) / 60
        asleep, in_rem = np.flatnonzero(ranks > 0), np.flatnonzero(ranks == 1)
        in_bed, staged = since_start[-1] + minutes[-1], minutes[is_staged].sum()
        period = slice(asleep[0], asleep[-1]) if len(asleep) else slice(0)
        summary = {
            "time_in_bed_min": in_bed,
            "total_sleep_time_min": minutes[asleep].sum(),
            "sleep_efficiency": divide(minutes[asleep].sum(), staged),
            "sleep_latency_min": since_start[asleep[0]] if len(asleep) else np.nan,
            "rem_latency_min": np.diff(since_start[[asleep[0], in_rem[0]]])[0]
            if len(in_rem)
            else np.nan,
            "wake_after_sleep_onset_min": (minutes * (ranks == 0))[period].sum(),
            "unstaged_min": in_bed - staged,
        }
        summary |= {f"{name}_min": minutes[self.stages == name].sum() for name in names if name}
        return {k: round(float(v), 3) if np.isfinite(v) else None for k, v in summary.items()}


def are_sleep_stages(classes: Collection[str], window_s: float) -> bool:
    """Return whether long windows are classed as wake and as one stage of sleep or more."""
    ranks = {_rank(name) for name in classes}
    return window_s >= _SHORTEST_EPOCH_S and 0 in ranks and max(ranks) > 0


def draw_hypnograms(nights: Mapping[str, Night]) -> "Figure":
    """Draw each night under its title. Time with no stage is left blank."""
    from matplotlib.figure import Figure  # Matplotlib is slow to import.

    from eegloom.plots import escape_math

    names = sorted({name for night in nights.values() for name in night.stages if name}, key=_rank)
    figure = Figure(figsize=(11, 0.6 + 1.6 * len(nights)), layout="constrained")
    panels = figure.subplots(len(nights), squeeze=False)[:, 0]
    for axes, (title, night) in zip(panels, nights.items(), strict=True):
        levels = np.array([names.index(name) if name else np.nan for name in night.stages])
        stop_s = np.minimum(night.start_s + night.epoch_s, np.append(night.start_s[1:], np.inf))
        has_gap = np.append(night.start_s[1:], np.inf) - stop_s > night.epoch_s / 2
        hours = np.column_stack([night.start_s, stop_s, stop_s]).ravel() / 3600
        axes.plot(
            hours, np.column_stack([levels, levels, np.where(has_gap, np.nan, levels)]).ravel()
        )
        axes.set_yticks(range(len(names)), list(map(escape_math, names)))
        axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
        axes.set_title(f"{title:.90}", parse_math=False, fontsize="medium", loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Hours")
    return figure


def _rank(name: str) -> int:
    """Return a stage's place in `_STAGES`, or -1. "Sleep stage W" and "Stage 2 sleep" count."""
    plain = re.sub(r"sleep.stage|stage|(?<=[^a])sleep|[ _-]", "", name.lower())
    plain = re.sub(r"(nrem|nr|n|s)(?=\d)", "", plain)
    return next((n for n, stage in enumerate(_STAGES) if re.fullmatch(stage, plain)), -1)
