"""Opening a finished study's splits, and training and scoring variants of its embedder."""

from pathlib import Path

from eegloom.core.arrays import Network
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.embedder.train import train_embedder
from eegloom.encoder.network import Encoder
from eegloom.evaluation.new_files import select_test
from eegloom.evaluation.systems.scoring import System, score_system
from eegloom.study.params import apply_overrides, read_params
from eegloom.targets.decision import Decision
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.loop import Job


def train_variant(study: Path, assignments: list[str], *, has_encoder: bool = True) -> Embedder:
    """Train the study's embedder again, with some of its settings changed."""
    overrides = [f"embedder.{assignment}" for assignment in assignments]
    settings = apply_overrides(read_params(study / "params.yaml"), overrides)
    training, validation = open_split(study, "train"), open_split(study, "validation")
    tokenizer = Tokenizer.load(study / "outputs/tokenizer")
    encoder = Encoder.load_if_any(study / "outputs/encoder") if has_encoder else None
    job = Job(seed=settings.seed, runtime=settings.runtime)
    embedder, _ = train_embedder(
        training, validation, tokenizer, settings.embedder, job, encoder=encoder
    )
    return embedder


def score_headline(
    study: Path, embedder: Embedder, form: tuple[Network, Decision] | None = None
) -> float:
    """Return the headline metric of one form of an embedder on the study's test people."""
    target, (network, decision) = (
        embedder.config.target,
        form or (embedder.embed, embedder.decision),
    )
    system = System.from_network(network, embedder.config.channels, decision)
    training = embedder.selector.for_training(open_split(study, "train"))
    test = select_test(embedder, open_split(study, "test"))
    outcome, _ = score_system(system, target, test, training)
    return outcome.metrics[target.headline]


def open_split(study: Path, split: str) -> Corpus:
    return Corpus.open(study / "outputs/corpus" / split)
