"""Training an embedder on 256 simulated channels, against 64, with the cpu preset.

python -m benchmarks.dense [subject] [state]    (the labels to train for; Linux)

The tokenizer trunk has random weights, which cost the same. Each run is a process of its own.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.corpora import simulate_corpus
from benchmarks.peak_memory import measure
from benchmarks.timing import machine
from eegloom.core.startup import tune_process
from eegloom.corpus.store import Corpus
from eegloom.embedder.settings import EmbedderSettings
from eegloom.embedder.train import train_embedder
from eegloom.tokenizer.settings import TokenizerShape
from eegloom.tokenizer.start import new_tokenizer
from eegloom.training.loop import Job

CHANNELS = 64, 256


def train(folder: Path, label: str) -> None:
    training, validation = Corpus.open(folder / "train"), Corpus.open(folder / "validation")
    tokenizer, job = new_tokenizer(training, TokenizerShape()), Job(folder / f"work-{label}")
    settings = EmbedderSettings(label=label)
    embedder, state = train_embedder(training, validation, tokenizer, settings, job)
    embedder.save(folder / label)
    size = sum(file.stat().st_size for file in (folder / label).iterdir())
    print(
        f"The model takes {size / 1e6:.0f} MB. Validation error {state.validation[-1]['error']:.1%}"
    )


def main(scratch: Path, labels: list[str]) -> None:
    print(machine())
    for channels in CHANNELS:  # As many people and windows as eegmat has.
        simulate_corpus(scratch / str(channels), "train", 19, 1140, channels)
        simulate_corpus(scratch / str(channels), "validation", 5, 280, channels)
    for label in labels:
        costs = []
        for channels in CHANNELS:
            costs.append(
                measure(Path(), "benchmarks.dense", "--train", scratch / str(channels), label)
            )
            print(f"{label}, {channels} channels: {costs[-1]}", flush=True)
        print(f"{label}: {costs[1].over(costs[0])}")


if __name__ == "__main__":
    tune_process()  # For a stage's handling of memory. Its thread waits come too late here.
    if sys.argv[1:2] == ["--train"]:
        train(Path(sys.argv[2]), sys.argv[3])
    else:
        with tempfile.TemporaryDirectory() as name:
            main(Path(name), sys.argv[1:] or ["subject", "state"])
