"""What a model says of its test recordings as they are, and with simulated faults.

python -m benchmarks.bad_signal STUDY DATA    (a finished study of classes, and its recordings)
"""

import logging
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks.finished_study import open_split
from eegloom.core.arrays import Array, spread_evenly
from eegloom.core.console import log
from eegloom.embedder.fitting.selection import labelled_windows
from eegloom.model import Model
from eegloom.recordings.read import read_recording

_RECORDINGS, _WINDOWS_EACH = 8, 16


def add_faults(trials: Array, random: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """Yield (trial, channel, sample) with each fault. The bad electrode changes with the trial."""
    white = random.normal(size=trials.shape)
    is_bad = random.integers(trials.shape[1], size=(len(trials), 1)) == np.arange(trials.shape[1])
    yield "One electrode dead, 1 uV", np.where(is_bad[..., None], white, trials)
    for uv in (60, 200):
        yield f"One electrode noisy, {uv} uV", trials + uv * white * is_bad[..., None]
    yield "Zeros", 0 * trials
    yield "NaN", np.nan * trials
    for uv in (2, 20):
        yield f"White noise, {uv} uV", uv * white
    yield "Independent noise that falls with frequency", lfilter([6], [1, -0.95], white)


def main(study: Path, data: Path) -> None:
    log.setLevel(logging.ERROR)
    model, random = Model.load(study / "outputs/model", "cpu"), np.random.default_rng(0)
    test = labelled_windows(open_split(study, "test"), model.embedder.config.label)
    answered, moved = defaultdict[str, list[bool]](list), defaultdict[str, list[Array]](list)
    for number in spread_evenly(len(test.entries), _RECORDINGS):
        recording = read_recording(data / test.entries[number].row.path, test.settings)
        (source,), segment = recording.groups, recording.segments[0]
        samples = source.read(*source.span(segment))
        length = round(test.settings.window_s * recording.rate_hz)
        start_s = test.table["start_s"][test.table["entry"] == number] - segment.start_s
        starts = [
            n for n in (start_s * recording.rate_hz).astype(int) if n + length < len(samples.T)
        ]
        trials = np.stack([samples[:, start : start + length] for start in starts[:_WINDOWS_EACH]])
        results = {
            title: model.with_settings(gain=1).predict(
                given, rate_hz=recording.rate_hz, channels=recording.montage.channels
            )
            for title, given in [("As recorded", trials), *add_faults(trials, random)]
        }
        for title, result in results.items():
            answered[title].extend(result.answered)
            change = np.subtract(
                np.asarray(result.probabilities), np.asarray(results["As recorded"].probabilities)
            )
            moved[title].extend(np.abs(change))
    print(f"{'':46}Answered  Mean change of a probability  of the one that changes most")
    for title, changes in moved.items():
        row = f"{title:46}{np.mean(answered[title]):8.1%}"
        if title.startswith("One"):
            row += f"{np.mean(changes):30.3f}{np.max(changes, axis=1).mean():30.3f}"
        print(row)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
