"""Bundle the model, score it once on the test people, write the report and register it."""

from pathlib import Path

from eegloom.orchestration.stage import OUTPUTS, run_stage
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.evaluation.report import write_report
from eegloom.evaluation.summary import format_summary
from eegloom.evaluation.validate import validate
from eegloom.model import Model
from eegloom.orchestration.champion import make_candidate
from eegloom.orchestration.gpus import claimed_device
from eegloom.orchestration.overview import make_overview
from eegloom.tokenizer.network import Tokenizer

with (
    run_stage("validate") as stage,
    claimed_device(stage.settings.runtime.evaluation_device) as device,
):
    tokenizer = Tokenizer.load(OUTPUTS / "tokenizer")
    embedder = Embedder.load(OUTPUTS / "embedder")
    folder = OUTPUTS / "model"
    Model.bundle(tokenizer, embedder).save(folder)
    # Score what users will load, not what is in memory.
    model = Model.load(folder, device.type)
    training, validation, test = (
        Corpus.open(OUTPUTS / "corpus" / split) for split in ("train", "validation", "test")
    )
    stage.report(validate(model, training, validation, test, stage.settings.evaluation))
    title = stage.settings.tracking.name
    params_text = Path("params.yaml").read_text(encoding="utf-8")
    report = write_report(OUTPUTS, title=title, origin=stage.origin(), settings=params_text)
    stage.recorder.add_artifact(report)
    stage.recorder.update(overview=make_overview(stage, OUTPUTS / "metrics"))
    stage.recorder.add_model(folder, make_candidate(model, OUTPUTS / "corpus"))
print(format_summary(OUTPUTS / "metrics"))
