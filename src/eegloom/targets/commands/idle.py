"""The commands of a BCI that has an idle class: replaying cued recordings, fitting and scoring."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.corpus.store import EVENT, Corpus
from eegloom.targets.base import AnswerHeldOut
from eegloom.targets.classes.classifier import Classifier
from eegloom.targets.events.criterion import Criterion, Objective, exceed_rate, search_criterion
from eegloom.targets.events.rule import EventRule
from eegloom.targets.events.run import Run
from eegloom.targets.events.settings import CommandSettings

_STRIDE_S = 0.25
_CHOICES = {"smoothing": (2, 4, 6, 8), "min_windows": (2, 3, 4, 6), "max_dip": (1, 2, 4)}
_HIGHEST_SHARE = 0.35
_SHIFTS = np.arange(10, -5, -0.1)  # In log odds.
_PRIOR_FALSE_COMMANDS = 3


class Cues(NamedTuple):
    """What one recording's cues ask for, and from when to when."""

    onset_s: Array
    stop_s: Array
    labels: Array

    @classmethod
    def until_next(cls, onset_s: Array, duration_s: Array, labels: Array, least_s: float) -> "Cues":
        """A cue of no duration holds for the usual interval. All end at the next one."""
        intervals_s = np.diff(onset_s, append=np.inf)
        usual_s = np.median(intervals_s[:-1]) if len(onset_s) > 1 else least_s
        lengths_s = np.maximum(np.where(duration_s > 0, duration_s, usual_s), least_s)
        return cls(onset_s, onset_s + np.minimum(lengths_s, intervals_s), labels)

    def find(self, times_s: Array) -> Array:
        """Return the cue that holds at each time, or -1."""
        latest = np.searchsorted(self.onset_s, times_s) - 1
        return np.where((latest >= 0) & (times_s <= self.stop_s[latest]), latest, -1)


def list_cues(trials: Corpus, entry: int) -> tuple[Cues, Array]:
    """Return one recording's cues, and the position in `trials` of each one's first window."""
    rows, settings = np.flatnonzero(trials.table["entry"] == entry), trials.settings
    firsts = rows[np.unique(trials.table["event_number"][rows], return_index=True)[1]]
    cued = trials.subset(firsts)
    times = cued.table["event_onset_s"], cued.table["event_duration_s"]
    least_s = settings.event_offset_s + settings.window_s
    return Cues.until_next(*times, cued.labels(EVENT), least_s), firsts


def slide_windows(trials: Corpus, stride_s: float) -> Corpus:
    """Return a window at every stride of the trials' recordings, as a stream would cut them."""
    rate_hz, stored = trials.settings.rate_hz, trials.files.windows
    stored, tables = stored[np.isin(stored["entry"], trials.table["entry"])], []
    is_unbroken = np.isclose(np.diff(stored["offset"]) / rate_hz, np.diff(stored["start_s"]))
    for rows in np.split(stored, np.flatnonzero(~is_unbroken | (np.diff(stored["entry"]) > 0)) + 1):
        offsets = np.arange(rows["offset"][0], rows["offset"][-1] + 1, round(stride_s * rate_hz))
        table = rows[np.searchsorted(rows["offset"], offsets, "right") - 1]
        table["start_s"] += (offsets - table["offset"]) / rate_hz
        table["offset"] = offsets
        tables.append(table)
    return replace(trials, table=np.concatenate(tables))


def count_commands(rule: EventRule, run: Run, cues: Cues) -> dict[str, Array]:
    """Score a run, cue by cue. A hit is a cue whose first command is the right one."""
    assert rule.commands
    commands, of_window = rule.find_commands(run), cues.find(run.end_s)
    is_idle, count = cues.labels == rule.commands.idle, len(cues.labels)
    given = np.flatnonzero((commands != "") & (of_window >= 0))
    is_wrong = commands[given] != cues.labels[of_window[given]]
    wrong = np.bincount(of_window[given], is_wrong, count)
    commanded, firsts = np.unique(of_window[given], return_index=True)
    hits, latency_s = np.zeros(count), np.zeros(count)
    hits[commanded] = ~is_wrong[firsts]
    latency_s[commanded] = run.end_s[given[firsts]] - cues.onset_s[commanded]
    windows = np.bincount(of_window + 1, run.answered, count + 1)[1:]
    is_replayed = np.bincount(of_window + 1, minlength=count + 1)[1:] > 0
    return {
        "cues": ~is_idle & is_replayed,
        "hits": hits,
        "wrong": wrong * ~is_idle,
        "latency_s": latency_s * hits,
        "false": wrong * is_idle,
        "idle_minutes": windows * is_idle * run.stride_s / 60,
    }


def fit_commands(
    classifier: Classifier, training: Corpus, commands: CommandSettings, answer: AnswerHeldOut
) -> Classifier:
    """Fit one criterion for all commands, on the recordings that the readout's folds hold out."""
    classes, settings = classifier.class_names, training.settings
    if commands.idle not in classes:
        raise EegloomError(
            f"embedder.commands.idle is '{commands.idle}', which is no class. "
            + suggest_spelling(str(commands.idle), classes)
        )
    stride_s = round(min(_STRIDE_S, settings.window_s / 2) * settings.rate_hz) / settings.rate_hz
    replays = [
        (run, list_cues(answers.windows.trials(), entry)[0])
        for answers in answer(classifier, partial(slide_windows, stride_s=stride_s))
        for entry, run in answers.split(classes, stride_s).items()
    ]
    names = [name for name in classes if name != commands.idle]
    rule = EventRule(
        stride_s=stride_s, criteria=dict.fromkeys(names, Criterion()), commands=commands
    )
    minutes = _total(rule, replays)["idle_minutes"]
    if minutes * commands.false_per_minute < 1:
        log.warning(
            "%.2g held-out minutes of '%s' cannot show %g false commands a minute. The rule gives "
            "none in them, but the true rate may be higher. Record more of it.",
            *(minutes, commands.idle, commands.false_per_minute),
        )

    def score(criterion: Criterion) -> Objective:
        totals = _total(rule.with_criterion(criterion), replays)
        excess = exceed_rate(totals["false"], minutes, commands.false_per_minute)
        return -excess, totals["hits"] - totals["wrong"], -totals["false"]

    search = partial(
        search_criterion,
        score=score,
        runs=[run for run, _ in replays],
        names=names,
        highest_share=min(0.9, _HIGHEST_SHARE * 3 / len(names)),
    )
    fitted = rule.with_criterion(search(_CHOICES))
    return replace(
        classifier, event_rule=fitted.model_copy(update={"baseline_criterion": search({})})
    )


def refit_threshold(rule: EventRule, replays: Sequence[tuple[Run, Cues]]) -> EventRule:
    """Move the threshold towards the lowest that keeps the stated rate in one person's idle time.

    A higher threshold is taken as it is, for safety. A lower one is shrunk towards the model's
    own, the more so the less idle time there is.
    """
    assert rule.commands
    criterion, rate = next(iter(rule.criteria.values())), rule.commands.false_per_minute

    def at(threshold: float) -> EventRule:
        return rule.with_criterion(criterion.model_copy(update={"threshold": threshold}))

    minutes, lowest = _total(rule, replays)["idle_minutes"], criterion.threshold + _SHIFTS[0]
    for threshold in criterion.threshold + _SHIFTS:
        if exceed_rate(_total(at(threshold), replays)["false"], minutes, rate):
            break
        lowest = threshold
    trust = rate * minutes / (rate * minutes + _PRIOR_FALSE_COMMANDS)
    return at(float(max(lowest, trust * lowest + (1 - trust) * criterion.threshold)))


def _total(rule: EventRule, replays: Sequence[tuple[Run, Cues]]) -> dict[str, float]:
    counts = [count_commands(rule, run, cues) for run, cues in replays]
    return {name: float(sum(each[name].sum() for each in counts)) for name in counts[0]}
