"""The time and peak memory of the commands for papers and continuous EEG, at ten times the size.

python -m benchmarks.tenfold [people] [events] [live]    (Linux; all signals are simulated)

people  crossvalidate, compare, tune and evaluate, on 12 people with 4 minutes each, and on 120
events  training and testing a detector on 12 people with 5 minutes each, and with 50
live    replaying 6 minutes to a BCI's model as fast as it goes, and 60, while recording them
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.peak_memory import Cost, measure
from benchmarks.studies import init, run
from benchmarks.timing import machine
from eegloom.datasets.experiments import EXPERIMENTS, simulate_experiment
from eegloom.datasets.simulator import simulate_cohort

_WITHOUT_NETWORKS = ["tokenizer.steps=0", "evaluation.eegnet_steps=0", "evaluation.folds=0"]


def _make_study(folder: Path, experiment: str, seconds: int) -> Path:
    simulate_experiment(folder / "data", experiment, people=12, seconds=seconds)
    init(folder / "study", folder / "data", [*EXPERIMENTS[experiment].settings, *_WITHOUT_NETWORKS])
    return folder / "study"


def people(scratch: Path, size: int) -> dict[str, Cost]:
    folder, cohort = scratch / str(size), scratch / f"cohort-{size}"
    simulate_cohort(folder / "data", people=12 * size, seconds=60)
    simulate_cohort(cohort, people=12 * size, seconds=60, seed=1)
    init(study := folder / "study", folder / "data", ["embedder.label=state", *_WITHOUT_NETWORKS])
    quick = ["--set", "embedder.effort=quick"]
    run(study, "eegloom", "crossvalidate", "--name", "quick", *quick)
    model = scratch / "1/study/crossvalidation/standard/fold-0-of-3/outputs/model"
    commands: list[list[object]] = [
        ["crossvalidate", "--name", "standard"],
        ["compare", "standard", "quick"],
        ["tune", "--trials", 3],
        ["evaluate", cohort, "--model", model, "--out", "external"],
    ]
    return {str(command[0]): measure(study, "eegloom", *command) for command in commands}


def events(scratch: Path, size: int) -> dict[str, Cost]:
    study = _make_study(scratch / str(size), "spindles", 300 * size)
    return {"dvc repro of a detector": measure(study, "dvc", "repro")}


def live(scratch: Path, size: int) -> dict[str, Cost]:
    if not (model := scratch / "study/outputs/model").exists():
        run(_make_study(scratch, "commands", 180), "dvc", "repro")
    simulate_experiment(
        folder := scratch / str(size), "commands", people=1, seconds=360 * size, seed=1
    )
    options = ["--replay", "sim000_commands.edf", "--fast", "--record", "replayed.xdf"]
    return {"live": measure(folder, "eegloom", "live", "--model", model, *options)}


if __name__ == "__main__":
    print(machine())
    parts = {part.__name__: part for part in (people, events, live)}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as name:
            usual, tenfold = (parts[part](Path(name), size) for size in (1, 10))
        for command, cost in usual.items():
            print(f"{command}: {cost}, then {tenfold[command]}: {tenfold[command].over(cost)}")
