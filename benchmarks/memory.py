"""Each stage's peak memory as the corpus grows tenfold, and with a day-long, 64-channel file.

python -m benchmarks.memory [growth] [day]    (Linux; `day` needs 25 GB of temporary disk)

The recordings are simulated. Memory is anonymous RSS, sampled every 20 ms, so mapped file pages
do not count. Training is cut short, since no step takes more memory than the first few.
"""

import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import edfio
import numpy as np
import psutil

from benchmarks.studies import init, start
from eegloom.datasets.simulator import simulate_cohort
from eegloom.recordings.manifest import Row, write_manifest

STAGES = [
    "preprocess",
    "pretrain_tokenizer",
    "audit_codebook",
    "pretrain_encoder",
    "train_embedder",
    "validate",
]
SHORT = ["tokenizer.steps=30", "embedder.steps=20", "embedder.allow_collapsed_codebook=true"]
CAP = [f"{row}{n}" for row in ("AF", "F", "FC", "C", "CP", "P", "PO", "FFC") for n in range(1, 9)]


def peak_mb(folder: Path, module: str, *arguments: object) -> float:
    """Return the peak memory of the largest process that a command starts."""
    process, peak = start(folder, module, *arguments), 0
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            root = psutil.Process(process.pid)
            for member in (root, *root.children(recursive=True)):
                status = Path(f"/proc/{member.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return peak * 1024 / 1e6


def stage_peaks(folder: Path) -> dict[str, float]:
    init(folder / "study", folder / "data", SHORT)
    return {stage: peak_mb(folder / "study", "dvc", "repro", stage) for stage in STAGES}


def growth(scratch: Path) -> None:
    peaks = []
    for people in (36, 360):  # 36 people give 2.4 hours, as eegmat does.
        simulate_cohort(scratch / str(people) / "data", people=people, seconds=60)
        peaks.append(stage_peaks(scratch / str(people)))
    for stage in STAGES:
        small, large = (by_stage[stage] for by_stage in peaks)
        print(f"{stage}: {small:.0f} MB, then {large:.0f} MB, {large / small:.2f}x")


def write_noise(path: Path, minutes: int, seed: int) -> None:
    """Write a minute of a random walk again and again, so that the file is never in memory."""
    walk = np.random.default_rng(seed).normal(0, 2, (len(CAP), 60 * 256)).cumsum(axis=1)
    walk -= walk[:, -1:] * np.linspace(0, 1, walk.shape[1])
    signals = [
        edfio.EdfSignal(w, 256, label=n, physical_dimension="uV")
        for n, w in zip(CAP, walk, strict=True)
    ]
    content, header = edfio.Edf(signals).to_bytes(), 256 * (len(CAP) + 1)
    with path.open("wb") as file:
        file.write(content[:236] + str(60 * minutes).ljust(8).encode() + content[244:header])
        for _ in range(minutes):
            file.write(content[header:])


def day(scratch: Path) -> None:
    (data := scratch / "data").mkdir()
    splits = ["train"] * 3 + ["validation", "test"] * 2
    rows = [
        Row.model_validate({"path": f"{n}.edf", "subject": n, "split": s})
        for n, s in enumerate(splits)
    ]
    for number, row in enumerate(rows):
        write_noise(data / row.path, 1 if number else 24 * 60, seed=number)
    write_manifest(data, rows)
    peaks = stage_peaks(scratch)
    options = ["--model", "study/outputs/model", "--out", "out"]
    peaks["eegloom embed"] = peak_mb(scratch, "eegloom", "embed", data / "0.edf", *options)
    for name, peak in peaks.items():
        print(f"{name}, with a 24 h file: {peak:.0f} MB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["growth", "day"]:
        with tempfile.TemporaryDirectory() as name:
            {"growth": growth, "day": day}[part](Path(name))
