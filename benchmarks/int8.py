"""The int8 embedder beside the float one, both in ONNX Runtime, on a finished study's test people.

python -m benchmarks.int8 STUDY
"""

import sys
from functools import partial
from pathlib import Path

from benchmarks.finished_study import open_split, score_headline, train_variant
from benchmarks.timing import machine, median_seconds
from eegloom.core.arrays import Network
from eegloom.embedder.export.onnx import Runtime
from eegloom.targets.decision import Decision


def main(study: Path) -> None:
    embedder = train_variant(study, ["int8=true"])
    assert embedder.int8
    forms: dict[str, tuple[Network, Decision]] = {
        "float": (Runtime(embedder.onnx), embedder.decision),
        "int8": (embedder.int8.embed, embedder.int8.decision),
    }
    large, small = len(embedder.onnx), len(embedder.int8.onnx)
    print(machine())
    print(f"Size: {large / 1e6:.2f} MB, then {small / 1e6:.2f} MB, {large / small:.2f}x")
    before, after = (score_headline(study, embedder, form) for form in forms.values())
    print(f"{embedder.config.target.headline}: {before:.2%}, then {after:.2%}")
    for size in (1, 64):
        batch = next(open_split(study, "test").batches(embedder.config.channels, size))
        work = {name: partial(network, batch) for name, (network, _) in forms.items()}
        slow, fast = median_seconds(work, rounds=50).values()
        print(f"{size} windows: {slow * 1e3:.2f} ms, then {fast * 1e3:.2f} ms, {slow / fast:.2f}x")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
