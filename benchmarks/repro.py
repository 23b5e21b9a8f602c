"""`dvc repro` on fold 0 of a public set, stage by stage, beside the code of another commit.

python -m benchmarks.repro FOLDER SCRATCH_FOLDER [COMMIT]

FOLDER is that of eegmat, or is named after a set of `benchmarks.decoding`.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.decoding import SETS, make_fold
from benchmarks.public import make_study, read_metrics
from benchmarks.studies import start
from benchmarks.timing import machine
from eegloom.evaluation.results import Scorecard


def time_study(title: str, source: Path, scratch: Path) -> float:
    """Run a new study, and print each stage's time by when its metrics were written."""
    if source.name in SETS:
        study = make_fold(SETS[source.name], source.resolve(), scratch.resolve(), 0)
    else:
        study = make_study(source, scratch)
    began = ended = time.time()
    if status := start(study, "dvc", "repro").wait():
        sys.exit(status)
    seconds = time.time() - began
    print(f"{title}: {seconds:.0f} s")
    for file in sorted(study.glob("outputs/metrics/*.json"), key=os.path.getmtime):
        print(f"  {file.stem}: {file.stat().st_mtime - ended:.0f} s")
        ended = file.stat().st_mtime
    test = Scorecard.model_validate(read_metrics(study, "validate"))
    amplitude_error = read_metrics(study, "audit_codebook")["amplitude_error"]
    print(
        f"  {test.metric.name} {test.format_score()}; audited amplitude error {amplitude_error:.4f}"
    )
    return seconds


def main(source: Path, scratch: Path, commit: str | None) -> None:
    print(machine())
    ours = time_study("This code", source, scratch / "now")
    if commit:
        (code := scratch.resolve() / "code").mkdir()
        archive = subprocess.check_output(["git", "archive", commit])
        subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
        with patch.dict(os.environ, PYTHONPATH=str(code / "src")):
            theirs = time_study(commit, source, scratch / "then")
        print(f"This code is {theirs / ours:.2f}x as fast.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] if sys.argv[3:] else None)
