"""The memory of `eegloom predict` with a detector, on a day of simulated EEG and on a tenth."""

from pathlib import Path

import edfio
import numpy as np

from benchmarks.peak_memory import measure
from eegloom.datasets.experiments import simulate_experiment

_PART_S = 864


def predict_a_day(model: Path, scratch: Path) -> None:
    simulate_experiment(scratch, "spindles", people=1, seconds=_PART_S, seed=1)
    part, costs = edfio.read_edf(scratch / "sim000_spindles.edf"), []
    for repeats in (10, 100):
        signals = [
            edfio.EdfSignal.from_digital(
                np.tile(each.digital, repeats),
                each.sampling_frequency,
                label=each.label,
                physical_dimension="uV",
                physical_range=each.physical_range,
                digital_range=each.digital_range,
            )
            for each in part.signals
        ]
        edfio.Edf(signals, recording=part.recording).write(path := scratch / f"{repeats}.edf")
        del signals
        costs.append(measure(scratch, "eegloom", "predict", path, "--model", model, "--out", "out"))
        print(f"{repeats * _PART_S / 3600:g} hours: {costs[-1]}", flush=True)
    print(costs[1].over(costs[0]))
