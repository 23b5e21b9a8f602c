"""The keys and the titles of the systems and the controls."""

from collections.abc import Iterable
from typing import NamedTuple


class ControlText(NamedTuple):
    title: str
    warning: str
    """What it means if the control predicts the label."""
    source: str


SYSTEMS = {
    "model": "eegloom",
    "int8": "eegloom, int8",
    "each_window_alone": "eegloom, no context",
    "without_sources": "eegloom, on cleaned signals",
    "twin": "Without pretraining",
    "band_power": "Band power threshold",
    "baseline": "Log spectra",
    "tangent_space": "Band covariances",
    "erp_covariances": "ERP covariances",
    "cca": "CCA",
    "eegnet": "EEGNet",
    "untrained": "Untrained network",
    "training_mean": "The training mean",
}
"""The title of each system, in the order of a table's rows."""

OUR_SYSTEMS = ("model", "int8", "each_window_alone", "without_sources")
"""These are the model itself. All other systems but its twin are baselines."""
TWIN = "twin"
WITHOUT_SOURCES = "without_sources"
RIVAL_PREFIX = "rival_"
"""The key of a network in `evaluation.rivals` is this prefix followed by its name."""

COMMAND_RULES = {
    "model": "eegloom",
    "single_windows": "A threshold on single windows",
    "whole_trial": "Waiting for the whole trial",
}
"""The title of each way from the model's probabilities to commands."""

CONTROLS = {
    "eyes": ControlText(
        "The electrodes near the eyes",
        "The model may be reading eye movements or blinks. Try preprocess.clean=[eyes].",
        "the eyes",
    ),
    "muscle": ControlText(
        "Mains and muscle frequencies, above 30 Hz",
        "The model may be reading muscles or interference. Try preprocess.low_pass_hz=30.",
        "frequencies above 30 Hz",
    ),
    "hum": ControlText(
        "Each recording's mains hum, before filtering",
        "The recordings were made in ways that differ with the label.",
        "the mains hum",
    ),
    "before_event": ControlText(
        "The second before the event",
        "Unless people knew what was coming, the model may be reading drift or the trials' order.",
        "the time before the event",
    ),
    "dataset": ControlText(
        "The dataset",
        "The label is confounded with it, so the model may be telling sites apart.",
        "the dataset",
    ),
    "session": ControlText(
        "The session",
        "The label is confounded with it, so the model may be reading time or the cap's fit.",
        "the session",
    ),
}


COVARIATE_PREFIX = "covariate_"
"""The key of a control in `evaluation.covariates` is this prefix followed by its column."""


def describe_control(key: str) -> ControlText:
    column = f"column '{key.removeprefix(COVARIATE_PREFIX)}'"
    warning = "The label is confounded with it, so the model may be reading that instead."
    return CONTROLS.get(key) or ControlText(f"The {column}", warning, f"the {column}")


def title_systems(keys: Iterable[str]) -> dict[str, str]:
    """Return the title of each system among `keys`, in the order of a table's rows."""
    keys = list(keys)
    rivals = {key: key.removeprefix(RIVAL_PREFIX) for key in keys if key.startswith(RIVAL_PREFIX)}
    return {key: title for key, title in SYSTEMS.items() if key in keys} | rivals
