"""A BCI's commands on the test recordings, beside the plain rule that they replace."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.evaluation.systems.names import COMMAND_RULES
from eegloom.plots import add_legend, new_figure
from eegloom.targets.base import WindowVectors
from eegloom.targets.classes.classifier import Classifier
from eegloom.targets.commands.counts import CommandCounts
from eegloom.targets.commands.idle import count_commands, list_cues, slide_windows
from eegloom.targets.commands.stopping import count_stops
from eegloom.targets.events.rule import EventRule
from eegloom.targets.events.run import Run, WindowProbabilities

_TIMES_S = np.arange(1, 41) / 4


def score_commands(embedder: Embedder, trials: WindowVectors) -> dict[str, CommandCounts]:
    """Return a tally for each of `COMMAND_RULES` that applies. Most models have none."""
    classifier, test = embedder.decision.rule, trials.windows
    if not isinstance(classifier, Classifier):
        return {}
    if stopping := classifier.stopping_rule:
        answers, settings = _classify(classifier, trials), test.settings
        steps_s = np.arange(stopping.windows) * stopping.stride_s
        times_s = settings.event_offset_s + settings.window_s + steps_s
        rules = {"model": stopping, "whole_trial": stopping.model_copy(update={"margin": math.inf})}
        return {
            name: CommandCounts(test, count_stops(rule, answers, classifier.class_names), times_s)
            for name, rule in rules.items()
        }
    if not ((rule := classifier.event_rule) and rule.baseline_criterion):
        return {}
    sliding = slide_windows(test, rule.stride_s)
    vectors = WindowVectors.compute(embedder.embed, sliding, embedder.config.channels)
    runs = _classify(classifier, vectors).split(classifier.class_names, rule.stride_s)
    single = rule.with_criterion(rule.baseline_criterion)
    return {"model": _tally(rule, runs, test), "single_windows": _tally(single, runs, test)}


def draw_commands(tallies: Mapping[str, CommandCounts]) -> Figure:
    figure, axes = new_figure(
        "Accuracy against time", "Seconds after the cue", "Cues that are right"
    )
    for name, tally in tallies.items():
        if name == "model" and "whole_trial" in tallies:
            scores = tally.metrics
            axes.scatter(
                scores["trial_s"], scores["hits"], c="C1", label=COMMAND_RULES[name], zorder=3
            )
        else:
            label = "Stopping at that time" if name == "whole_trial" else COMMAND_RULES[name]
            axes.plot(*np.transpose(tally.accuracy_by_time), ".-", label=label)
    axes.set(xlim=(0, None), ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(axes)
    return figure


def _classify(classifier: Classifier, vectors: WindowVectors) -> WindowProbabilities:
    by_batch = [classifier.probabilities(batch) for _, batch in vectors.batches()]
    return WindowProbabilities(vectors.windows, np.concatenate(by_batch))


def _tally(rule: EventRule, runs: Mapping[int, Run], test: Corpus) -> CommandCounts:
    counts: dict[str, Array] = defaultdict(lambda: np.zeros(len(test)))
    for entry, run in runs.items():
        cues, rows = list_cues(test, entry)
        for name, values in count_commands(rule, run, cues).items():
            counts[name][rows] = values
    right_at = counts["hits"][:, None] * (counts["latency_s"][:, None] <= _TIMES_S)
    return CommandCounts(test, {**counts, "right_at": right_at}, _TIMES_S)
