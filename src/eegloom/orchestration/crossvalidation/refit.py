"""`eegloom refit`, for the study in the current folder."""

from pathlib import Path

from eegloom.core.errors import EegloomError
from eegloom.corpus.regroup import Splits, regroup
from eegloom.model import Model
from eegloom.orchestration.cluster.gpus import claimed_device
from eegloom.orchestration.crossvalidation.inputs import read_study
from eegloom.orchestration.crossvalidation.training import Pretrained, train_on
from eegloom.orchestration.repository.outdated import describe_outdated_result
from eegloom.training.loop import Job


def refit_on_everyone() -> Model:
    """Return the study's model, with its embedder trained again on the test people too."""
    settings = read_study({})[0]
    if outdated := describe_outdated_result():
        raise EegloomError(outdated)
    splits = Splits.open(Path("outputs/corpus"))
    model = Model.load("outputs/model", "cpu", trust_code=True)
    trunks = model.embedder.config.trunks
    encoder = model.encoder if trunks.encoder else None
    pretrained = Pretrained(model.tokenizer, bool(trunks.tokenizer), encoder)
    training = regroup([splits.train, splits.test], like=splits.train)
    with claimed_device(settings.runtime.device):
        job = Job(seed=settings.seed, runtime=settings.runtime)
        embedder, _ = train_on(training, splits.validation, pretrained, settings, job)
    return Model.bundle(model.tokenizer, embedder, encoder=model.encoder)
