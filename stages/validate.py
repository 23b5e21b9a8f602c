"""The trained parts to a registered model, scored once on test people."""

import json

from eegloom.orchestration.stage import OUTPUTS, running
from eegloom import plots
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.embedder.scoring import headline
from eegloom.evaluation.summary import summary
from eegloom.evaluation.validate import seen_in_pretraining, validate
from eegloom.model import Model
from eegloom.orchestration.gpus import claimed_device
from eegloom.tokenizer.network import Tokenizer
from eegloom.tracking.record import Candidate

with (
    running("validate") as stage,
    claimed_device(stage.settings.runtime.evaluation_device) as device,
):
    settings, folder = stage.settings.embedder, OUTPUTS / "model"
    Model.bundle(Tokenizer.load(OUTPUTS / "tokenizer"), Embedder.load(OUTPUTS / "embedder")).save(
        folder
    )
    # Score what users will load, not what is in memory.
    model = Model.load(folder, device.type)
    training, test = Corpus.open(OUTPUTS / "corpus/train"), Corpus.open(OUTPUTS / "corpus/test")
    simulated = model.config.simulated or test.simulated
    result = validate(model.embedder, training, test, fitted_windows=settings.whitening_windows)
    plots.save(result.figure, stage.plots / "test.png", simulated=simulated)
    seen = {"people_seen_in_pretraining": seen_in_pretraining(model.tokenizer.config, test)}
    stage.report(result.metrics | seen, simulated=simulated)

    # The champion is chosen on validation people, never on the test score.
    metric, higher_is_better = headline(settings.label)
    trained = json.loads((OUTPUTS / "metrics/train_embedder.json").read_text())
    candidate = Candidate(
        metric=f"{settings.label}/{metric}/{settings.validation_windows}",
        score=trained["validation"][metric],
        higher_is_better=higher_is_better,
        validation_data=stage.inputs["outputs/corpus/validation"],
    )
    stage.recorder.add_model(folder, candidate)
print(summary(OUTPUTS / "metrics"))
