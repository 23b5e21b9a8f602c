"""Recordings to a corpus for each split."""

import os
from pathlib import Path

from eegloom.orchestration.stage import OUTPUTS, running
from eegloom import plots
from eegloom.corpus.build import build_corpus, summarize
from eegloom.corpus.splits import LEDGER

with running("preprocess") as stage:
    settings = stage.settings
    corpora = build_corpus(
        settings.data,
        settings.preprocess,
        settings.split,
        ledger=Path(LEDGER),
        folder=OUTPUTS / "corpus",
        workers=settings.runtime.workers or os.cpu_count() or 1,
    )
    simulated = any(corpus.simulated for corpus in corpora.values())
    windows: dict[str, dict[str, float]] = {
        split: {"clean": corpus.clean.sum(), "flagged": (~corpus.clean).sum()}
        for split, corpus in corpora.items()
    }
    figure = plots.bars("The corpus", "Windows", windows)
    plots.save(figure, stage.plots / "windows.png", simulated=simulated)
    stage.report({split: summarize(c) for split, c in corpora.items()}, simulated=simulated)
