"""Migrations of corpora.

Version 1 kept a split's index in one corpus.json, beside windows.npy and trials.npy. Its arrays of
samples are where version 2 has them. It stored no electrode positions and no label types.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eegloom.core.migrations.models import migrate_preprocess_1


def migrate_corpus_1(index: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Divide the index into one of signals and one of labels."""
    settings = migrate_preprocess_1(index["preprocess"])
    montages: dict[tuple[tuple[str, ...], tuple[str, ...]], int] = {}
    signals, labels = [], []
    for entry in index["entries"]:
        row = entry["row"]
        montage = tuple(entry["channels"]), tuple(entry["recorded_channels"])
        signals.append(
            {name: row[name] for name in ("path", "dataset", "subject", "session", "labels")}
            | {
                "file": entry["file"],
                "source": entry.get("source", ""),
                "montage": montages.setdefault(montage, len(montages)),
                "reference": _describe_reference(settings, row["dataset"]),
                "simulated": entry["simulated"],
            }
        )
        cells = {name: row[name] for name in ("split", "events", "labels")}
        labels.append(cells | {"classes": entry["classes"]})
    shared = {"preprocess": settings, "label_types": {}}
    stored_montages = [
        {"channels": channels, "recorded_channels": recorded, "positions": {}}
        for channels, recorded in montages
    ]
    return {
        "signals": shared
        | {"held_out": index["held_out"], "montages": stored_montages, "recordings": signals},
        "labels": shared | {"signals_hash": "", "recordings": labels},
    }


def migrate_trials_1(trials: NDArray[Any], event_offsets_s: Sequence[float]) -> NDArray[Any]:
    """Add each trial's event to the table, from each recording's `event_offset_s`.

    Version 1 had one trial for each event, and did not keep durations, so they are NaN.
    """
    added = [("event_number", "<i4"), ("event_onset_s", "<f8"), ("event_duration_s", "<f8")]
    table = np.zeros(len(trials), trials.dtype.descr + added)
    for name in trials.dtype.names or ():
        table[name] = trials[name]
    entries = trials["entry"]
    table["event_number"] = np.arange(len(trials)) - np.searchsorted(entries, entries)
    table["event_onset_s"] = trials["start_s"] - np.asarray(event_offsets_s)[entries]
    table["event_duration_s"] = np.nan
    return table


def _describe_reference(settings: dict[str, Any], dataset: str) -> str | None:
    reference = settings["datasets"].get(dataset, {}).get("reference", settings["reference"])
    if not reference or reference == "recorded":
        return None
    return reference if isinstance(reference, str) else ", ".join(reference)
