"""Rest against arithmetic on eegmat, with the split and the windows of the CBraMod paper.

python -m benchmarks.published FOLDER SCRATCH_FOLDER

The tokenizer is trained once. The embedder is trained and scored with five seeds.
"""

import shutil
import sys
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.public import make_study, read_metrics
from benchmarks.studies import run
from benchmarks.timing import machine
from eegloom.evaluation.wording import SYSTEMS
from eegloom.study.params import override_file


def published_split(rank: int) -> str:
    if rank < 28:
        return "train"
    return "validation" if rank < 32 else "test"


def main(source: Path, scratch: Path) -> None:
    assignments = ["embedder.label=state", "preprocess.window_s=5"]
    study = make_study(source, scratch, published_split, assignments)
    results, tokenizer = [], scratch.resolve() / "tokenizer"
    for seed in range(5):
        if seed:
            reuse = {"seed": seed, "tokenizer.from": str(tokenizer), "tokenizer.steps": 0}
            override_file(study / "params.yaml", reuse)
        run(study, "dvc", "repro")
        if not tokenizer.exists():
            shutil.copytree(study / "outputs/tokenizer", tokenizer)
        results.append(read_metrics(study, "validate"))
    print(f"{machine()}\nBalanced accuracy:")
    for system in (name for name in SYSTEMS if name in results[0]):
        scores = [result[system]["balanced_accuracy"] for result in results]
        print(f"  {SYSTEMS[system]}: {fmean(scores):.3f}, deviation {stdev(scores):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
