"""The final figures in words, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

from eegloom.core.errors import format_count
from eegloom.embedder.scoring import Protocol

SYSTEMS = {
    "model": "eegloom",
    "int8": "eegloom, int8",
    "baseline": "Whitened log spectra",
    "tangent_space": "Band covariances",
    "untrained": "Untrained network",
}
BASELINES = ("baseline", "tangent_space", "untrained")
METRICS = {
    "equal_error_rate": "Equal error rate",
    "balanced_accuracy": "Balanced accuracy",
    "kappa": "Kappa",
    "auroc": "AUROC",
    "false_rejects_at_1_percent": "False rejects at 1% false accepts",
    "top1": "Top-1",
    "map_at_r": "MAP@R",
}


def headline(test: Mapping[str, Any]) -> str:
    return Protocol(test["label"]).headline[0]


def figure(metric: str, value: float) -> str:
    return f"{value:.3f}" if metric in ("kappa", "auroc", "map_at_r") else f"{value:.1%}"


def setting(test: Mapping[str, Any]) -> str:
    kind = "SIMULATED " * test["simulated"] + ("person" if test["people"] == 1 else "people")
    return (
        f"Telling '{test['label']}' apart, held out by {test['held_out']} "
        f"({test['windows']} test windows of {test['people']} {kind})"
    )


def verdict(test: Mapping[str, Any]) -> tuple[bool, str]:
    """Whether the model beats every baseline by more than chance, and how it stands, in words."""
    metric, higher_is_better = Protocol(test["label"]).headline
    ranked = sorted(("model", *BASELINES), key=lambda s: test[s][metric], reverse=higher_is_better)
    best, second = [system for system in ranked if system != "model"][:2]
    ours, theirs = (figure(metric, test[system][metric]) for system in ("model", best))
    name, rival = METRICS[metric].lower(), SYSTEMS[best].lower()
    if wins := ranked[0] == "model" and ours != theirs:
        words = (
            f"The model beats every baseline: its {name} is {ours}, and the best of theirs "
            f"{theirs} ({rival})."
        )
    else:
        outcome = "A baseline does as well" if ours == theirs else "A baseline wins"
        words = f"{outcome} ({rival}): its {name} is {theirs}, and the model's {ours}."
    if unsure := ours != theirs and test.get("within_chance", {}).get(best, False):
        words += " That difference may be chance."
    if best == "untrained" and (unsure or not wins):
        words += (
            " Both have fitted whitening, so gradient training shows no gain. The best "
            f"classical baseline has {figure(metric, test[second][metric])} "
            f"({SYSTEMS[second].lower()})."
        )
    return wins and not unsure, words


def caveats(test: Mapping[str, Any]) -> list[str]:
    notes = []
    for unit in ("recording", "session"):
        if count := test.get(f"people_with_one_{unit}"):
            who = format_count(count, "person was", "people were")
            notes.append(f"{who} enrolled and probed in one {unit}, which flatters.")
    if (test["label"], test["held_out"]) == ("subject", "recording"):
        notes.append("Enrolment and probes may come from one session, which flatters.")
    if count := test["people_seen_in_pretraining"]:
        notes.append(f"The tokenizer was pretrained on {count} of the test people, which flatters.")
    if test["simulated"]:
        notes.append("The recordings are simulated, so these figures say nothing about real EEG.")
    return notes
