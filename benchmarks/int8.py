"""The int8 embedder beside the float one, both in ONNX Runtime, on a finished study's test people.

python -m benchmarks.int8 STUDY
"""

import sys
from functools import partial
from pathlib import Path

from benchmarks.ablation import tested, trained
from benchmarks.timing import machine, median_seconds
from eegloom.corpus.store import Corpus
from eegloom.embedder.onnx import Runtime


def main(study: Path) -> None:
    embedder = trained(study, ["int8=true"])
    assert embedder.int8
    files = {"float": embedder.onnx, "int8": embedder.int8.onnx}
    networks = {name: Runtime(content) for name, content in files.items()}
    large, small = map(len, files.values())
    print(machine())
    print(
        f"Size: {large / 1e6:.2f} MB, then {small / 1e6:.2f} MB, {large / small:.2f}x (target 3x)"
    )
    before, after = (tested(study, embedder, network) for network in networks.values())
    metric = embedder.protocol.headline[0]
    print(f"{metric}: {before:.2%}, then {after:.2%} (target within 0.5 points)")
    for size in (1, 64):
        batch = next(
            Corpus.open(study / "outputs/corpus/test").batches(embedder.config.channels, size)
        )
        work = {name: partial(network, batch) for name, network in networks.items()}
        slow, fast = median_seconds(work, rounds=50).values()
        print(
            f"{size} windows: {slow * 1e3:.2f} ms, then {fast * 1e3:.2f} ms, "
            f"{slow / fast:.2f}x (target 1x)"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
