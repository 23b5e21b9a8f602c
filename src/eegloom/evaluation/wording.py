"""The final figures in words, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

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
    return "equal_error_rate" if test["label"] == "subject" else "balanced_accuracy"


def figure(metric: str, value: float) -> str:
    return f"{value:.3f}" if metric in ("kappa", "auroc", "map_at_r") else f"{value:.1%}"


def setting(test: Mapping[str, Any]) -> str:
    kind = "SIMULATED " * test["simulated"] + ("person" if test["people"] == 1 else "people")
    return (
        f"Telling '{test['label']}' apart, held out by {test['held_out']} "
        f"({test['windows']} test windows of {test['people']} {kind})"
    )


def verdict(test: Mapping[str, Any]) -> tuple[bool, str]:
    """Whether the model beats every baseline, and a sentence that says so."""
    metric = headline(test)
    sign = -1 if metric == "equal_error_rate" else 1
    leads = {name: sign * (test["model"][metric] - test[name][metric]) for name in BASELINES}
    best = min(leads, key=leads.__getitem__)
    ours, theirs = (figure(metric, test[name][metric]) for name in ("model", best))
    name, rival = METRICS[metric].lower(), SYSTEMS[best].lower()
    if leads[best] > 0 and ours != theirs:
        return (
            True,
            f"The model beats every baseline: its {name} is {ours}, and the best of theirs "
            f"{theirs} ({rival}).",
        )
    outcome = "A baseline does as well" if ours == theirs else "A baseline wins"
    return False, f"{outcome} ({rival}): its {name} is {theirs}, and the model's {ours}."


def caveats(test: Mapping[str, Any]) -> list[str]:
    notes = []
    if count := test.get("people_with_one_recording"):
        notes.append(f"{count} people were enrolled and probed in one recording, which flatters.")
    if count := test.get("people_with_one_session"):
        notes.append(f"{count} people were enrolled and probed in one session, which flatters.")
    if (test["label"], test["held_out"]) == ("subject", "recording"):
        notes.append("Enrolment and probes may come from one session, which flatters.")
    if count := test["people_seen_in_pretraining"]:
        notes.append(f"The tokenizer was pretrained on {count} of the test people, which flatters.")
    if test["simulated"]:
        notes.append("The recordings are simulated, so these figures say nothing about real EEG.")
    return notes
