"""Events, commands and `eegloom live`. FOLDER has a subfolder for each public set.

python -m benchmarks.continuous imagery|spindles|ssvep|cvep FOLDER SCRATCH_FOLDER [KEY=VALUE...]
python -m benchmarks.continuous day DETECTOR_FOLDER SCRATCH_FOLDER
python -m benchmarks.continuous live MODEL_FOLDER RECORDING [CHUNK_MS]

The last needs a network with only loopback: unshare -rn sh -c 'ip link set lo up && COMMAND'
"""

import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.continuous.commands import command_ssvep, stop_cvep
from benchmarks.continuous.events import detect_imagery, detect_spindles
from benchmarks.continuous.latency import time_answers
from benchmarks.continuous.memory import predict_a_day
from benchmarks.timing import machine

_STUDIES = {
    "imagery": detect_imagery,
    "spindles": detect_spindles,
    "ssvep": command_ssvep,
    "cvep": stop_cvep,
}
_COSTS: dict[str, Callable[..., None]] = {"day": predict_a_day, "live": time_answers}

name, first, second = sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3]).resolve()
print(machine())
if name in _COSTS:
    _COSTS[name](first, second, *sys.argv[4:])
else:
    _STUDIES[name](first, second, sys.argv[4:])
