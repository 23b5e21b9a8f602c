"""The final metrics in words, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from eegloom.core.errors import format_count, within_sentence
from eegloom.evaluation.results import (
    Comparison,
    CrossValidation,
    Importance,
    Scorecard,
    is_significant,
)
from eegloom.evaluation.systems.names import COMMAND_RULES
from eegloom.metrics import METRICS

_NAMED_PARTS = 3
_FEWEST_FOR_CLUSTERS = 7  # As for any sign-flip test of a cross-validation.


def describe_dependence(dependence: Mapping[str, Sequence[Importance]]) -> str:
    """Name the most important parts, among those whose 95% interval lies above 0."""
    phrases = []
    for kind, unit in (("electrodes", ""), ("times", " s"), ("bands", " Hz")):
        clear = [part for part in dependence.get(kind, []) if part.rise > part.margin]
        if strongest := sorted(clear, key=lambda part: -part.rise)[:_NAMED_PARTS]:
            phrases.append(f"{kind} {', '.join(part.name + unit for part in strongest)}")
    if not phrases:
        return "No one electrode, time or band clearly matters by itself."
    return f"The model depends most on: {'; '.join(phrases)}."


def describe_diagnosis(test: Scorecard) -> list[str]:
    if not (found := test.diagnosis):
        return []
    sensitivity, specificity = (
        f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})"
        for share in (found.sensitivity, found.specificity)
    )
    return [
        f"Above a probability of {found.threshold:g} for '{found.positive_class}', sensitivity is "
        f"{sensitivity} in {found.positives} people, and specificity {specificity} in "
        f"{found.negatives}."
    ]


def describe_detection(test: Scorecard) -> list[str]:
    if not (facts := test.detection):
        return []
    scoring = {
        "szcore": "as SzCORE does: from 30 s before to 60 s after, with events within 90 s as one",
        "overlap": "one to one, by their overlap",
    }
    return [
        f"{format_count(facts.events, 'event')} in {facts.hours:.3g} usable hours, scored "
        f"{scoring[facts.scoring]}. Guessing is the same detections, shifted in time."
    ]


def describe_commands(test: Scorecard) -> list[str]:
    return [
        f"Commands by {within_sentence(COMMAND_RULES[rule])}: "
        + ", ".join(f"{METRICS[key].name} {METRICS[key].format(v)}" for key, v in scores.items())
        + "."
        for rule, scores in test.commands.items()
    ]


def describe_analyses(result: CrossValidation) -> list[str]:
    """Describe any nested tuning, permutation test and decoding over time."""
    sentences = []
    if result.tuned:
        sentences.append(
            f"Each fold tuned these on its own training data: {', '.join(result.tuned)}."
        )
    if test := result.permutation_test:
        metric, scores = METRICS[test.metric], {"window": test.by_window, "person": test.by_person}
        sentences.append(
            f"Labels were shuffled {test.permutations} times among {test.shuffled}. True and "
            "shuffled labels alike went through a cheaper model: ridge regression on whichever "
            "quick trunk scored best for them."
        )
        sentences += [
            f"By {level}, its {metric.name} is {metric.format(found.score)}, against "
            f"{metric.format(fmean(found.null))} when shuffled: p = {found.p_value:.3g}."
            for level, found in scores.items()
            if found
        ]
    if course := result.over_time:
        clear = [cluster for cluster in course.clusters if is_significant(cluster.p_value)]
        spans = ["{:.2f} to {:.2f} s (p = {:.3g})".format(*c.span_s, c.p_value) for c in clear]
        finding = f"the classes differ in clusters at {', '.join(spans)}"
        if not clear:
            finding = "no cluster of times is significant"
        if course.units < _FEWEST_FOR_CLUSTERS:
            finding = f"no cluster of times can be significant, which takes {_FEWEST_FOR_CLUSTERS}"
        peak, time_s = max(zip(course.scores, course.time_s, strict=True))
        sentences.append(
            f"Over {course.units} {course.unit}, {finding}. Decoding from one time peaks at "
            f"{time_s:.2f} s, with an AUROC of {peak:.3f}."
        )
    return sentences


def describe_comparison(found: Comparison) -> str:
    metric = METRICS[found.metric]
    low, high = map(metric.format, found.interval)
    better = found.first if (found.difference > 0) == metric.higher_is_better else found.second
    verdict = f"{better} is better." if is_significant(found.p_value) else "That may be chance."
    return (
        f"{metric.title} of {found.first} minus {found.second}, over {found.units} "
        f"{'SIMULATED ' * found.simulated}{found.unit}: {metric.format(found.difference)} "
        f"({low} to {high}), p = {found.p_value:.3g}. {verdict}"
    )


def describe_speed(test: Scorecard) -> list[str]:
    """Give the information transfer rate, unless the model may be guessing."""
    if not (rate := test.information_transfer) or test.at_chance is not False:
        return []
    return [
        f"Information transfer rate: {rate.bits_per_trial:.2f} bits a trial, or "
        f"{rate.bits_per_minute:.1f} bits a minute at a trial every {rate.trial_every_s:.2g} s."
    ]


def describe_audit(audit: Mapping[str, Any]) -> list[str]:
    """Say what is wrong with the codebook, if anything, from audit_codebook.json."""
    if audit["collapsed"]:
        return ["The audit found the codebook collapsed."]
    if audit.get("healthy", True):
        return []
    return ["The audit found the codebook undertrained: do not rely on its tokens."]


def describe_test(test: Scorecard) -> str:
    people = "person" if test.people == 1 else "people"
    if test.simulated:
        people = f"SIMULATED {people}"
    return (
        f"{test.kind.task.format(test.label)}, held out by {test.held_out} "
        f"({test.windows} test windows of {test.people} {people})"
    )


def describe_unanswered(unanswered: int, windows: int, *, of_events: bool = False) -> list[str]:
    if not unanswered:
        return []
    effect = "where every event is a miss" if of_events else "which every score counts as guesses"
    return [
        f"No answer for {unanswered} of {format_count(windows, 'window')} "
        f"({unanswered / windows:.1%}), {effect}."
    ]
