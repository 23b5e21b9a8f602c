"""Recordings to a corpus for each split."""

import os
from pathlib import Path

from eegloom.orchestration.stage import OUTPUTS, running
from eegloom import plots
from eegloom.core.storage import write_json
from eegloom.corpus import quality
from eegloom.corpus.build import build_corpus
from eegloom.corpus.splits import LEDGER
from eegloom.study.checks import check_later_stages

with running("preprocess") as stage:
    settings = stage.settings
    build = build_corpus(
        settings.data,
        settings.preprocess,
        settings.split,
        ledger=Path(LEDGER),
        folder=OUTPUTS / "corpus",
        cache=Path(".eegloom/recordings"),
        workers=settings.runtime.workers or min(os.cpu_count() or 1, 8),
    )
    check_later_stages((item.row for item in build.included), settings)
    simulated = any(corpus.simulated for corpus in build.corpora.values())
    sizes, losses = quality.sizes(build), quality.losses(build)
    quality.tell(sizes, losses, settings.split.by)
    write_json(stage.plots / "quality.json", {"simulated": simulated} | losses)
    figure = plots.spectra(quality.mean_spectra(build))
    plots.save(figure, stage.plots / "spectra.png", simulated=simulated)
    stage.report({"held_out": settings.split.by} | sizes, simulated=simulated)
