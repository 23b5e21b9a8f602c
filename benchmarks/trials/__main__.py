"""Print each method's mean score over a task's splits, and the CPU seconds of one fit.

python -m benchmarks.trials FOLDER METHOD[,METHOD...] [TASK...]

A method is scripts, networks, quick, standard, best, eegnet, ablation, or eyes or bursts, which
are standard with that cleaning. The times of scripts and networks include their answers.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import mne
import numpy as np
import torch
from scipy.signal import resample_poly
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.timing import machine
from benchmarks.trials.networks import NETWORKS
from benchmarks.trials.scripts import ALIGNED_SCRIPTS, SCRIPTS, gaze_alone
from benchmarks.trials.tasks import TASKS, Split, Task
from eegloom.core.arrays import Array
from eegloom.decoder import Decoder
from eegloom.embedder.readouts.predictive import PredictiveReadout
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.systems.rivals import describe_eegnet
from eegloom.recordings.electrodes.channels import standard_name

Answers = Iterator[tuple[str, Array, float]]
"""A name, its (test trial, class) scores, and its CPU seconds."""


def run_scripts(task: Task, split: Split, method: str) -> Answers:
    scripts = SCRIPTS[task.paradigm] | (ALIGNED_SCRIPTS if task.is_aligned_too else {})
    if method == "networks":
        scripts = NETWORKS
    for name, script in scripts.items():
        started = time.process_time()
        yield name, script(task, split), time.process_time() - started


def run_decoder(task: Task, split: Split, method: str) -> Answers:
    started = time.process_time()
    decoder = _fit(task, split, _choose_settings(task, method))
    seconds = time.process_time() - started
    trials, people = task.microvolts[split.test], task.people[split.test]
    probabilities = decoder.predict_proba(trials)
    yield method, probabilities, seconds
    if method == "eyes" and task.paradigm == "imagery":
        yield "gaze alone, cleaned", gaze_alone(_clean(task, decoder), split), 0
    if method == "ablation":
        yield from ((name, decoder.predict_proba(trials), 0) for name in _mute_each_trunk(decoder))
    elif task.is_aligned_too:
        aligned = np.zeros_like(probabilities)
        for person in set(people):
            own = trials[people == person]
            aligned[people == person] = decoder.calibrate(own).predict_proba(own)
        yield f"{method}, aligned", aligned, seconds


def _choose_settings(task: Task, method: str) -> dict[str, Any]:
    if method == "eegnet":
        network = describe_eegnet(task.microvolts.shape[2] / task.rate_hz).model_dump()
        steps = EvaluationSettings().eegnet_steps
        alone = {"trunks": ["eegnet"], "steps": steps, "validate_every": steps // 4}
        return {"embedder.networks": {"eegnet": network}} | {
            f"embedder.{name}": value for name, value in alone.items()
        }
    if method == "ablation":
        return {"embedder.trunks": ["auto", "dynamics"]}
    if method in ("eyes", "bursts"):
        return {"preprocess.clean": [method]}
    return {"embedder.effort": method}


def _clean(task: Task, decoder: Decoder) -> Task:
    """Return the task's trials after the decoder's cleaning, at its rate."""
    embedder, names = decoder.model_.embedder, list(map(standard_name, task.channels))
    rate_hz, channels = embedder.config.preprocess.rate_hz, list(embedder.config.channels)
    ordered = task.microvolts[:, list(map(names.index, channels))]
    resampled = resample_poly(ordered, rate_hz, round(task.rate_hz), axis=2, padtype="line")
    cleaned = embedder.cleaner(torch.from_numpy(resampled).float()).numpy()
    return replace(task, microvolts=cleaned, channels=channels, rate_hz=rate_hz)


def _fit(task: Task, split: Split, settings: dict[str, Any]) -> Decoder:
    people = task.people[split.train]
    decoder = Decoder(
        rate_hz=task.rate_hz, channels=task.channels, settings=task.settings | settings
    )
    groups = people if len(set(people)) > 2 else None
    return decoder.fit(task.microvolts[split.train], task.labels[split.train], groups)


def _mute_each_trunk(decoder: Decoder) -> Iterator[str]:
    readout = decoder.model_.embedder.readout
    assert isinstance(readout, PredictiveReadout)
    weights = readout.weights.clone()
    for number, name in enumerate(decoder.shares_):
        readout.weights.copy_(weights)[number] = 0
        yield f"without {name}"


def score(task: Task, split: Split, scores: Array) -> float:
    true = np.unique(task.labels, return_inverse=True)[1][split.test]
    if task.paradigm == "evoked":
        return float(roc_auc_score(true, scores[:, 1]))
    return float(balanced_accuracy_score(true, scores.argmax(1)))


def main(folder: Path, methods: list[str], names: list[str]) -> None:
    mne.set_log_level("error")
    print(machine())
    for name in names or TASKS:
        task, results = TASKS[name](folder), defaultdict(list)
        for split in task.splits:
            for method in methods:
                run = run_scripts if method in ("scripts", "networks") else run_decoder
                for title, scores, seconds in run(task, split, method):
                    results[title].append((score(task, split, scores), seconds))
        for title, by_split in results.items():
            mean_score, mean_seconds = map(fmean, zip(*by_split, strict=True))
            print(f"{name:17}{title:30}{mean_score:.3f}{mean_seconds:8.2f} s", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2].split(","), sys.argv[3:])
