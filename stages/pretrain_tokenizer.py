"""Training people's windows to a tokenizer."""

import eegloom
from eegloom.orchestration.stage import OUTPUTS
from eegloom.corpus.store import Corpus
from eegloom.orchestration.training import training_stage
from eegloom.tokenizer.pretrain import pretrain_tokenizer

with training_stage("pretrain_tokenizer", section="tokenizer") as stage:
    training = Corpus.open(OUTPUTS / "corpus/train")
    validation = Corpus.open(OUTPUTS / "corpus/validation")
    settings, job = stage.settings.tokenizer, stage.job
    earlier = eegloom.load(settings.earlier, device="cpu").tokenizer if settings.earlier else None
    tokenizer, state = pretrain_tokenizer(training, validation, settings, job, earlier)
    stage.finish(tokenizer.save, OUTPUTS / "tokenizer", state, tokenizer.config.provenance)
