"""Training people's windows to a tokenizer."""

from eegloom.orchestration.stage import OUTPUTS
from eegloom.corpus.store import Corpus
from eegloom.orchestration.training import training_stage
from eegloom.tokenizer.pretrain import pretrain_tokenizer

with training_stage("pretrain_tokenizer", section="tokenizer") as stage:
    training = Corpus.open(OUTPUTS / "corpus/train")
    validation = Corpus.open(OUTPUTS / "corpus/validation")
    tokenizer, state = pretrain_tokenizer(training, validation, stage.settings.tokenizer, stage.job)
    simulated = training.simulated or validation.simulated
    stage.finish(tokenizer.save, OUTPUTS / "tokenizer", state, simulated=simulated)
