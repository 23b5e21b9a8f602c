"""Labelled training windows and the tokenizer to an embedder, if the audit allows."""

from eegloom.orchestration.stage import OUTPUTS, running
from eegloom.audit.verdict import Verdict
from eegloom.corpus.store import Corpus
from eegloom.embedder.train import train_embedder
from eegloom.orchestration.training import job, report_training
from eegloom.tokenizer.network import Tokenizer

with running("train_embedder") as stage:
    settings = stage.settings.embedder
    Verdict.load(OUTPUTS / "audit").enforce(allow_collapsed=settings.allow_collapsed_codebook)
    training = Corpus.open(OUTPUTS / "corpus/train")
    validation = Corpus.open(OUTPUTS / "corpus/validation")
    tokenizer = Tokenizer.load(OUTPUTS / "tokenizer")
    embedder, state = train_embedder(training, validation, tokenizer, settings, job(stage))
    embedder.save(OUTPUTS / "embedder")
    report_training(stage, state, simulated=training.simulated or validation.simulated)
