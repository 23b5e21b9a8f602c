"""Test windows as a model would get them from new files, so that scores hold for `predict`."""

from dataclasses import replace

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, format_list
from eegloom.corpus.screen import Screen
from eegloom.corpus.store import Corpus
from eegloom.corpus.tables import TRIAL_ROW
from eegloom.embedder.fitting.selection import with_label
from eegloom.embedder.network import Embedder
from eegloom.preprocessing.other_caps import LEAST_READ_SHARE, Cap, ChannelMap
from eegloom.recordings.electrodes.channels import are_standard_labels


def select_test(embedder: Embedder, test: Corpus, fewest_labels: int = 2) -> Corpus:
    """Return the labelled windows of every recording that `predict` would take.

    Missing and bad channels are read as zeros, and so is the whole of an unusable window.
    """
    config, by_cap, maps = embedder.config, {}, []
    for entry in test.entries:
        key = entry.channels, entry.recorded_channels, tuple(entry.positions.items())
        if key not in by_cap:
            is_standard = are_standard_labels(entry.recorded_channels)
            cap = Cap(entry.channels, entry.recorded_channels, is_standard, entry.positions)
            by_cap[key] = ChannelMap.find(config.channels, config.positions, cap)
        maps.append(by_cap[key])
    labelled = with_label(test, config.label)
    kept = labelled.subset(np.array([found.is_enough for found in maps])[labelled.table["entry"]])
    if (count := len(kept.distinct(config.label))) < fewest_labels:
        raise EegloomError(
            f"The test recordings that have {LEAST_READ_SHARE:.0%} of the channels "
            f"{format_list(config.channels)} hold {count} value of '{config.label}' "
            f"(embedder.label), but scoring takes {fewest_labels}. Add recordings, state splits "
            "in recordings.csv, or choose another column."
        )
    return replace(kept, screen=Screen(maps, embedder.quality))


def with_context(embedder: Embedder, test: Corpus) -> tuple[Corpus, Array]:
    """Return the windows that a model must answer for, and a mask of those that are scored.

    An HMM needs the unlabelled windows too, and must not see the true boundaries.
    """
    if embedder.decision.rule.uses_neighbours and are_intervals(test):
        return cut_as_new_files(test)
    return test, np.ones(len(test), bool)


def are_intervals(windows: Corpus) -> bool:
    """Return whether the windows were cut from events with a duration, and not at onsets."""
    table, settings = windows.table, windows.settings
    if table.dtype != TRIAL_ROW or settings.event_windows == "onset":
        return False
    return bool(np.median(table["event_duration_s"]) >= settings.window_s)


def cut_as_new_files(trials: Corpus) -> tuple[Corpus, Array]:
    """Return all windows of the trials' recordings, and a mask of those that have a label.

    The windows are cut as in a file without events, ignoring where the intervals start and end. A
    window has the class of the event that covers its middle. A window that no event covers is only
    context for its neighbours, and its class is meaningless.
    """
    tables, is_labelled, all_windows = [], [], trials.files.windows
    for entry in np.unique(trials.table["entry"]):
        windows = all_windows[all_windows["entry"] == entry]
        events = np.sort(trials.table[trials.table["entry"] == entry], order="event_onset_s")
        middles_s = windows["start_s"] + trials.settings.window_s / 2
        table = events[(np.searchsorted(events["event_onset_s"], middles_s, "right") - 1).clip(0)]
        for column in set(windows.dtype.names or ()) - {"event"}:
            table[column] = windows[column]
        since_onset_s = middles_s - table["event_onset_s"]
        is_labelled.append((since_onset_s >= 0) & (since_onset_s < table["event_duration_s"]))
        tables.append(table)
    return replace(trials, table=np.concatenate(tables)), np.concatenate(is_labelled)
