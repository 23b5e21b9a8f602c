"""Bundle the model, score it once on the test people, write the report and register it."""

from dataclasses import replace
from pathlib import Path

from eegloom.orchestration.stage.frame import OUTPUTS, run_stage
from eegloom.corpus.regroup import Splits
from eegloom.embedder.network import Embedder
from eegloom.encoder.network import Encoder
from eegloom.evaluation.report.page import write_report
from eegloom.evaluation.report.paper import write_paper
from eegloom.evaluation.report.summary import format_summary
from eegloom.evaluation.results import Scorecard, read_json
from eegloom.evaluation.systems.rivals import Recipe
from eegloom.evaluation.validate import validate
from eegloom.model import Model
from eegloom.orchestration.cluster.gpus import claimed_device
from eegloom.orchestration.crossvalidation.small_study import crossvalidate_if_small
from eegloom.orchestration.stage.overview import make_overview
from eegloom.orchestration.stage.promotion import make_candidate
from eegloom.orchestration.stage.sources import hash_networks
from eegloom.study.sources_file import write_source_hashes
from eegloom.tokenizer.network import Tokenizer

with run_stage("validate") as stage:
    settings, folder, splits = stage.settings, OUTPUTS / "model", Splits.open(OUTPUTS / "corpus")
    tokenizer = Tokenizer.load(OUTPUTS / "tokenizer")
    embedder = Embedder.load(OUTPUTS / "embedder", trust_code=True)  # params.yaml named it.
    Model.bundle(tokenizer, embedder, encoder=Encoder.load_if_any(OUTPUTS / "encoder")).save(folder)
    with claimed_device(settings.runtime.evaluation_device) as device:
        # Score what users will load, not what is in memory.
        model = Model.load(folder, device.type, trust_code=True)
        recipe = Recipe(settings.embedder, settings.seed)
        findings = validate(model, *splits, settings.evaluation, recipe=recipe)
        candidate = make_candidate(model, OUTPUTS / "corpus")
    out, origin = stage.plots / "crossvalidation", stage.origin()
    if folds := crossvalidate_if_small(splits, embedder.config, settings, stage.work, out, origin):
        metrics = {**findings.metrics, "crossvalidation": folds.pooled.to_json()}
        findings = replace(findings, metrics=metrics)
    stage.report(findings)
    test = Scorecard.read(OUTPUTS / "metrics/validate.json")
    write_paper(stage.plots, findings, embedder.config, test, settings.evaluation)
    write_source_hashes({"rivals": hash_networks(settings.evaluation.rivals)})
    params_text = Path("params.yaml").read_text(encoding="utf-8")
    report = write_report(
        OUTPUTS, title=settings.tracking.name, origin=origin, settings=params_text
    )
    stage.recorder.add_artifact(report)
    datasets = ", ".join(read_json(OUTPUTS / "metrics/preprocess.json")["datasets"])
    stage.recorder.update(overview=make_overview(test, datasets, stage.data_path, stage.data_hash))
    stage.recorder.add_model(folder, candidate)
print(format_summary(OUTPUTS / "metrics"))
