"""The cpu preset over three folds of eegmat or muse: people, and on eegmat also the state.

python -m benchmarks.folds FOLDER SCRATCH_FOLDER
"""

import sys
from pathlib import Path

from benchmarks.public import study_of
from benchmarks.studies import run
from benchmarks.timing import machine
from eegloom.evaluation.summary import format_folds_summary, read_json
from eegloom.study.params import override_file

TARGETS = {"eegmat": {"subject": "3.0%", "state": "75%"}, "muse": {"subject": "11.0%"}}


def main(source: Path, scratch: Path) -> None:
    study = study_of(source, scratch)
    print(machine())
    # People come last, so that the other benchmarks find their models in the folds.
    for label, target in reversed(
        TARGETS["eegmat" if any(source.glob("*.edf")) else "muse"].items()
    ):
        override_file(study / "params.yaml", {"embedder.label": label})
        run(study, "eegloom", "crossvalidate")
        print(format_folds_summary(read_json(study / "crossvalidation/crossvalidation.json")))
        print(f"Target: {target}\n", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
