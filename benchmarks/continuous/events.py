"""Detecting imagined movement in real recordings, and simulated spindles."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.continuous.studies import crossvalidate, print_estimates
from benchmarks.decoding import list_imagery
from eegloom.datasets.experiments import EXPERIMENTS, simulate_experiment
from eegloom.evaluation.statistics.pooling import pool_answers
from eegloom.recordings.listing.manifest import Row, read_manifest

_IMAGERY = ("embedder.target=events", "preprocess.events={T1: fist, T2: fist, T0: background}")


def detect_imagery(folder: Path, scratch: Path, assignments: Sequence[str]) -> None:
    rows = [row for row, _ in list_imagery(folder / "imagery", scratch)]
    _detect(scratch, rows, [*_IMAGERY, *assignments])


def detect_spindles(folder: Path, scratch: Path, assignments: Sequence[str]) -> None:
    simulate_experiment(scratch / "simulated", "spindles", people=12, seconds=900)
    rows = [
        row.model_copy(update={"path": str(scratch / "simulated" / row.path)})
        for row in read_manifest(scratch / "simulated")
    ]
    _detect(scratch, rows, [*EXPERIMENTS["spindles"].settings, *assignments])


def _detect(scratch: Path, rows: Sequence[Row], assignments: Sequence[str]) -> None:
    result = crossvalidate(scratch, rows, assignments)
    print_estimates(result.intervals.systems)
    folds = sorted(scratch.glob("study/crossvalidation/*/outputs/plots/validate"))
    for system, outcome in pool_answers(folds, result.pooled, "subject").systems.items():
        chance = outcome.measure_chance(np.ones(len(outcome.windows)))["event_f1"]
        print(f"  {system}, shifted in time: event_f1 {chance:.3f}")
