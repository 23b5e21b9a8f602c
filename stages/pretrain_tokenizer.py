"""Training people's windows to a tokenizer."""

from eegloom.orchestration.stage import OUTPUTS, running
from eegloom.corpus.store import Corpus
from eegloom.orchestration.training import job, report_training
from eegloom.tokenizer.pretrain import pretrain_tokenizer

with running("pretrain_tokenizer") as stage:
    training = Corpus.open(OUTPUTS / "corpus/train")
    validation = Corpus.open(OUTPUTS / "corpus/validation")
    tokenizer, state = pretrain_tokenizer(
        training, validation, stage.settings.tokenizer, job(stage)
    )
    tokenizer.save(OUTPUTS / "tokenizer")
    report_training(stage, state, simulated=training.simulated or validation.simulated)
