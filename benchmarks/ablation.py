"""What each part of the embedder brings, on a finished study's test people.

python -m benchmarks.ablation STUDY    (such as a fold of benchmarks.folds)
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import machine
from eegloom.core.arrays import Network
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.embedder.scoring import Embedded
from eegloom.embedder.train import train_embedder
from eegloom.study.params import apply_overrides, read_params
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.loop import Job

VARIANTS = {
    "All three trunks": [],
    "Closed-form fusion only": ["steps=0"],
    "With a random tokenizer": ["pretrained=false"],
    "Without time": ["trunks=[spectrum, tokenizer]"],
    "Without spectrum": ["trunks=[time, tokenizer]"],
    "Without tokenizer": ["trunks=[time, spectrum]"],
    "Time alone": ["trunks=[time]"],
    "Spectrum alone": ["trunks=[spectrum]"],
    "Tokenizer alone": ["trunks=[tokenizer]"],
    "A random tokenizer alone": ["trunks=[tokenizer]", "pretrained=false"],
}


def trained(study: Path, assignments: list[str]) -> Embedder:
    settings = apply_overrides(
        read_params(study / "params.yaml"), [f"embedder.{a}" for a in assignments]
    )
    training, validation = (_corpus(study, split) for split in ("train", "validation"))
    tokenizer = Tokenizer.load(study / "outputs/tokenizer")
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(Path(scratch), settings.seed, settings.runtime)
        return train_embedder(training, validation, tokenizer, settings.embedder, job)[0]


def tested(study: Path, embedder: Embedder, network: Network) -> float:
    protocol, test = embedder.protocol, embedder.windows_of(_corpus(study, "test"))
    training = protocol.needed(embedder.training_windows(_corpus(study, "train")), test)
    sides = (Embedded.by(network, own, embedder.config.channels) for own in (test, training))
    return protocol.judge(*sides)[0][protocol.headline[0]]


def _corpus(study: Path, split: str) -> Corpus:
    return Corpus.open(study / "outputs/corpus" / split)


if __name__ == "__main__":
    print(machine())
    for name, assignments in VARIANTS.items():
        embedder = trained(Path(sys.argv[1]), assignments)
        figure = tested(Path(sys.argv[1]), embedder, embedder.vectors)
        print(f"{name}: {embedder.protocol.headline[0]} {figure:.2%}", flush=True)
