"""The trained parts to a registered model and a report, scored once on test people."""

from pathlib import Path

from eegloom.orchestration.stage import OUTPUTS, running
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.evaluation.report import write_report
from eegloom.evaluation.summary import summary
from eegloom.evaluation.validate import validate
from eegloom.model import Model
from eegloom.orchestration.gpus import claimed_device
from eegloom.tokenizer.network import Tokenizer
from eegloom.tracking.champion import candidate

with (
    running("validate") as stage,
    claimed_device(stage.settings.runtime.evaluation_device) as device,
):
    parts = Tokenizer.load(OUTPUTS / "tokenizer"), Embedder.load(OUTPUTS / "embedder")
    Model.bundle(*parts).save(folder := OUTPUTS / "model")
    # Score what users will load, not what is in memory.
    model = Model.load(folder, device.type)
    training, validation, test = (
        Corpus.open(OUTPUTS / "corpus" / split) for split in ("train", "validation", "test")
    )
    simulated = model.config.simulated or test.simulated
    result = validate(model, training, validation, test, stage.settings.evaluation)
    result.save(stage.plots, simulated=simulated)
    stage.report(result.metrics, simulated=simulated)
    title, settings = stage.settings.tracking.name, Path("params.yaml").read_text(encoding="utf-8")
    report = write_report(OUTPUTS, title=title, origin=stage.origin(), settings=settings)
    stage.recorder.add_artifact(report)
    stage.recorder.add_model(folder, candidate(model, OUTPUTS / "corpus"))
print(summary(OUTPUTS / "metrics"))
