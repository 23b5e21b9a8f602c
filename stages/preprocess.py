"""Recordings to a corpus for each split."""

from pathlib import Path

from eegloom.orchestration.stage.frame import OUTPUTS, run_stage
from eegloom.corpus.build import review as quality
from eegloom.corpus.build.assembly import build_corpus
from eegloom.corpus.splitting.assignment import SPLITS_FILE
from eegloom.corpus.splitting.label import Label
from eegloom.study.checks import check_later_stages
from eegloom.study.data import list_checked_recordings

with run_stage("preprocess") as stage:
    settings = stage.settings
    rows = list_checked_recordings(settings.data, settings.split.by, Path(SPLITS_FILE))
    check_later_stages(rows, settings)
    build = build_corpus(
        settings.data,
        settings.preprocess,
        settings.split,
        ledger=Path(SPLITS_FILE),
        folder=OUTPUTS / "corpus",
        cache=Path(".eegloom/recordings"),
        label=Label(settings.embedder.label, settings.embedder.target),
        workers=settings.runtime.workers,
        signal_columns=(*settings.tokenizer.validation_groups, *settings.encoder.validation_groups),
    )
    stage.report(quality.review_build(build))
