"""The tokenizer and validation people to a verdict. It succeeds either way, so DVC keeps it."""

from eegloom.orchestration.stage import OUTPUTS, running
from eegloom import plots
from eegloom.audit.verdict import judge
from eegloom.corpus.store import Corpus
from eegloom.orchestration.gpus import claimed_device
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.reconstruction import Reconstruction, reconstruct

with (
    running("audit_codebook") as stage,
    claimed_device(stage.settings.runtime.evaluation_device) as device,
):
    tokenizer = Tokenizer.load(OUTPUTS / "tokenizer").to(device)
    validation = Corpus.open(OUTPUTS / "corpus/validation")
    simulated = tokenizer.config.simulated or validation.simulated
    datasets = {
        name: reconstruct(tokenizer, part) for name, part in validation.by_dataset().items()
    }
    result = Reconstruction.joined(datasets.values())
    counts = result.counts
    verdict = judge(counts, stage.settings.audit, simulated=simulated)
    verdict.save(OUTPUTS / "audit")
    verdict.enforce(allow_collapsed=True)
    plots.save(plots.code_usage(counts), stage.plots / "usage.png", simulated=simulated)
    sizes = {
        "patches": int(counts.sum()),
        "codes": len(counts),
        "used_codes": int((counts > 0).sum()),
    }
    each = {"datasets": {name: own.figures() for name, own in datasets.items()}}
    stage.report(
        {"collapsed": verdict.collapsed} | sizes | result.figures() | each, simulated=simulated
    )
