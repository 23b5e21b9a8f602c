"""Train an embedder on labelled windows. Its tokenizer trunk needs a healthy codebook."""

from eegloom.orchestration.stage import OUTPUTS
from eegloom.audit.verdict import Verdict
from eegloom.corpus.store import Corpus
from eegloom.embedder.train import train_embedder
from eegloom.orchestration.training import training_stage
from eegloom.tokenizer.network import Tokenizer

with training_stage("train_embedder", section="embedder") as stage:
    settings, tokenizer = stage.settings.embedder, None
    if settings.may_use_tokenizer and Verdict.load(OUTPUTS / "audit").permits_trunk(
        is_required="tokenizer" in settings.trunks,
        allow_collapsed=settings.allow_collapsed_codebook,
    ):
        tokenizer = Tokenizer.load(OUTPUTS / "tokenizer")
    training = Corpus.open(OUTPUTS / "corpus/train")
    validation = Corpus.open(OUTPUTS / "corpus/validation")
    embedder, state = train_embedder(training, validation, tokenizer, settings, stage.job)
    stage.finish(embedder.save, OUTPUTS / "embedder", state, embedder.config.provenance)
