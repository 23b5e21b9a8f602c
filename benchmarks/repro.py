"""`dvc repro` on fold 0 of eegmat, stage by stage, beside the code of another commit.

python -m benchmarks.repro FOLDER SCRATCH_FOLDER [COMMIT]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.public import make_study, read_metrics
from benchmarks.studies import start
from benchmarks.timing import machine


def time_study(title: str, source: Path, scratch: Path) -> float:
    """Run a new study, and print each stage's time by when its metrics were written."""
    study = make_study(source, scratch)
    began = ended = time.time()
    if status := start(study, "dvc", "repro").wait():
        sys.exit(status)
    seconds = time.time() - began
    print(f"{title}: {seconds:.0f} s")
    for file in sorted(study.glob("outputs/metrics/*.json"), key=os.path.getmtime):
        print(f"  {file.stem}: {file.stat().st_mtime - ended:.0f} s")
        ended = file.stat().st_mtime
    error_rate = read_metrics(study, "validate")["model"]["equal_error_rate"]
    amplitude_error = read_metrics(study, "audit_codebook")["amplitude_error"]
    print(f"  equal error rate {error_rate:.2%}; audited amplitude error {amplitude_error:.4f}")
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
