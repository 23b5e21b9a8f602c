"""The events that a model detects in a recording, and their BIDS file."""

import csv
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import format_count, format_list
from eegloom.core.storage import atomic_write, escape_formula
from eegloom.model.results import Predictions
from eegloom.targets.events.rule import EventRule
from eegloom.targets.events.run import Run

if TYPE_CHECKING:
    import mne

UNUSABLE = "BAD_unusable"


@dataclass(frozen=True, repr=False)
class Events:
    """What `Model.detect` finds in a recording, in order of onset.

    Attributes:
        onset_s: The (event,) times at which the events start, in seconds.
        duration_s: Their (event,) lengths.
        labels: Their (event,) classes.
        probability: The (event,) highest probabilities of their windows. These take every class to
            be equally common, so they rank the events and overstate the rare ones.
        unusable_s: The (span, 2) start and stop times without usable signal. Nothing is known of
            events there.
        windows: The answer for each window.
    """

    onset_s: Array
    duration_s: Array
    labels: Array
    probability: Array
    unusable_s: Array
    windows: Predictions

    @classmethod
    def find(cls, windows: Predictions, rule: EventRule, window_s: float, end_s: float) -> Self:
        assert windows.classes
        probabilities = np.asarray(windows.probabilities)
        run = Run(windows.start_s, probabilities, windows.classes, window_s, rule.stride_s)
        found = rule.find_events(run)
        return cls(
            onset_s=np.array([event.onset_s for event in found], float),
            duration_s=np.array([event.stop_s - event.onset_s for event in found], float),
            labels=np.array([event.label for event in found], str),
            probability=np.array([event.probability for event in found], float),
            unusable_s=run.find_unusable(end_s),
            windows=windows,
        )

    def __repr__(self) -> str:
        return f"Events({self.describe()})"

    def describe(self) -> str:
        names, counts = np.unique(self.labels, return_counts=True)
        listed = format_list(f"{name} {count}" for name, count in zip(names, counts, strict=True))
        text = format_count(len(self.labels), "event") + (f": {listed}." if listed else ".")
        if not (unusable_s := np.diff(self.unusable_s).sum()):
            return text
        return f"{text} {unusable_s:.0f} s are unusable, and may hold others."

    def to_annotations(self) -> "mne.Annotations":
        """Return the events and the unusable time, for `Raw.set_annotations`."""
        import mne  # Slow to import.

        rows = self._list_rows()
        return mne.Annotations(*([row[column] for row in rows] for column in range(3)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a BIDS events.tsv. Unusable time has the trial_type BAD_unusable."""
        with (
            atomic_write(Path(path)) as draft,
            draft.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = csv.writer(file, delimiter="\t", lineterminator="\n")
            writer.writerow(["onset", "duration", "trial_type", "probability"])
            for onset_s, duration_s, label, probability in self._list_rows():
                shown = "n/a" if np.isnan(probability) else f"{probability:.4f}"
                writer.writerow(
                    [f"{onset_s:.3f}", f"{duration_s:.3f}", escape_formula(label), shown]
                )

    def _list_rows(self) -> list[tuple[float, float, str, float]]:
        found = zip(
            self.onset_s, self.duration_s, self.labels.tolist(), self.probability, strict=True
        )
        unusable = [(start, stop - start, UNUSABLE, np.nan) for start, stop in self.unusable_s]
        return sorted([*found, *unusable])
