"""The final metrics in words, for the terminal and the report alike.

`test` is the content of outputs/metrics/validate.json, or the mean of several folds' files.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from eegloom.core.errors import format_count
from eegloom.metrics import METRICS
from eegloom.targets import TARGETS, infer_kind

SYSTEMS = {
    "model": "eegloom",
    "int8": "eegloom, int8",
    "baseline": "Whitened log spectra",
    "tangent_space": "Band covariances",
    "untrained": "Untrained network",
}
"""The title of each system, in the order of a table's rows."""

OUR_SYSTEMS = ("model", "int8")
"""All other systems are baselines."""


class Standing(NamedTuple):
    model_wins: bool
    """Whether the model beats every baseline, by more than chance."""
    text: str


def headline_metric(test: Mapping[str, Any]) -> str:
    """Return the name of the metric that judges the model."""
    kind = test.get("target") or infer_kind(test["label"])  # The first release did not store it.
    return TARGETS[kind].headline


def format_metric(name: str, value: float) -> str:
    return f"{value:.1%}" if METRICS[name].is_percentage else f"{value:.3f}"


def describe_test(test: Mapping[str, Any]) -> str:
    people = "person" if test["people"] == 1 else "people"
    if test["simulated"]:
        people = f"SIMULATED {people}"
    return (
        f"Telling '{test['label']}' apart, held out by {test['held_out']} "
        f"({test['windows']} test windows of {test['people']} {people})"
    )


def give_verdict(test: Mapping[str, Any]) -> Standing:
    """Say how the model stands against the best of its baselines."""
    name = headline_metric(test)
    title = METRICS[name].title.lower()
    baselines = [system for system in SYSTEMS if system in test and system not in OUR_SYSTEMS]
    ranking = sorted(
        ["model", *baselines],
        key=lambda system: test[system][name],
        reverse=METRICS[name].higher_is_better,
    )
    best, second_best = [system for system in ranking if system != "model"][:2]
    ours, theirs = format_metric(name, test["model"][name]), format_metric(name, test[best][name])
    rival = SYSTEMS[best].lower()

    is_ahead = ranking[0] == "model" and ours != theirs
    if is_ahead:
        text = (
            f"The model beats every baseline: its {title} is {ours}, and the best of theirs "
            f"{theirs} ({rival})."
        )
    else:
        standing = "A baseline does as well" if ours == theirs else "A baseline wins"
        text = f"{standing} ({rival}): its {title} is {theirs}, and the model's {ours}."
    may_be_chance = ours != theirs and test.get("within_chance", {}).get(best, False)
    if may_be_chance:
        text += " That difference may be chance."
    model_wins = is_ahead and not may_be_chance
    if best == "untrained" and not model_wins:
        text += (
            " Both have a fitted readout, so gradient training shows no gain. The best "
            f"classical baseline has {format_metric(name, test[second_best][name])} "
            f"({SYSTEMS[second_best].lower()})."
        )
    return Standing(model_wins, text)


def list_caveats(test: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each reason why the metrics may be too good."""
    caveats = []
    for unit in ("recording", "session"):
        if count := test.get(f"people_with_one_{unit}"):
            who = format_count(count, "person was", "people were")
            caveats.append(f"{who} enrolled and recognised in one {unit}, which flatters.")
    if test.get("sessions_may_be_shared"):
        caveats.append("People may be enrolled and recognised in one session, which flatters.")
    if count := test["people_seen_in_pretraining"]:
        caveats.append(
            f"The tokenizer was pretrained on {count} of the test people, which flatters."
        )
    if test["simulated"]:
        caveats.append("The recordings are simulated, so these results say nothing about real EEG.")
    return caveats
