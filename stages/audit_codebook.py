"""The tokenizer and validation people to a verdict. It succeeds either way, so DVC keeps it."""

import numpy as np

from eegloom.orchestration.stage import OUTPUTS, running
from eegloom import plots
from eegloom.audit.audit import audit
from eegloom.core.storage import write_json
from eegloom.corpus.store import Corpus
from eegloom.orchestration.gpus import claimed_device
from eegloom.tokenizer.network import Tokenizer

with (
    running("audit_codebook") as stage,
    claimed_device(stage.settings.runtime.evaluation_device) as device,
):
    tokenizer = Tokenizer.load(OUTPUTS / "tokenizer").to(device)
    training = Corpus.open(OUTPUTS / "corpus/train")
    validation = Corpus.open(OUTPUTS / "corpus/validation")
    result = audit(tokenizer, training, validation, stage.settings.audit)
    simulated = result.verdict.simulated
    result.verdict.save(OUTPUTS / "audit")
    result.tell()
    for name, figure in result.figures.items():
        plots.save(figure, stage.plots / f"{name}.png", simulated=simulated)
    np.save(stage.plots / "counts.npy", result.counts)
    write_json(stage.plots / "audit.json", {"simulated": simulated} | result.details)
    stage.report(result.headline, simulated=simulated)
