"""What permutations and tuning cost, beside a cross-validation and a study of one public set.

python -m benchmarks.analyses p300|ssvep|adhd|imagery FOLDER SCRATCH_FOLDER

EEGNet is left out, which would make the cross-validation and the study slower.
"""

import sys
import time
from pathlib import Path

from benchmarks.decoding import SETS, make_fold
from benchmarks.studies import run
from benchmarks.timing import machine

_COMMANDS = (
    "eegloom crossvalidate --name timed",
    "eegloom crossvalidate --name timed --permutations 1000",  # It reuses the folds.
    "dvc repro",
    "eegloom tune --trials 20",
)


def main(name: str, source: Path, scratch: Path) -> None:
    study = make_fold(SETS[name], source, scratch, 0, ["evaluation.eegnet_steps=0"])
    print(machine())
    for command in _COMMANDS:
        started = time.perf_counter()
        run(study, *command.split())
        print(f"{command}: {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3]).resolve())
