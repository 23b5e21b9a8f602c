"""The time that a stream takes for one window, at a stride of 0.25 s, on simulated noise.

python -m benchmarks.stream MODEL_FOLDER
"""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import machine
from eegloom.model import Model

_RATE_HZ = 500
_STRIDE_S = 0.25
_CHUNKS = 600


def main(folder: Path) -> None:
    model = Model.load(folder, "cpu").with_settings(gain=1)
    stream = model.stream(rate_hz=_RATE_HZ, channels=model.channels, stride_s=_STRIDE_S)
    shape = _CHUNKS, len(model.channels), round(_STRIDE_S * _RATE_HZ)
    milliseconds = []
    for chunk in np.random.default_rng(0).normal(0, 20, shape):
        started = time.perf_counter()
        if len(stream.push(chunk).start_s):
            milliseconds.append(1000 * (time.perf_counter() - started))
    median, slow = np.percentile(milliseconds, [50, 99])
    print(f"{machine()}\n{model}\nA window takes {median:.1f} ms, and 1 in 100 over {slow:.1f} ms.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
