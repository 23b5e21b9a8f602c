"""A finished study's model, given only some channels, beside baselines that are fitted on those.

python -m benchmarks.smaller_cap STUDY F3 F4 T7 T8 P3 P4 O1 O2
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.finished_study import open_split
from benchmarks.timing import machine
from eegloom.core.arrays import Network
from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.network import Embedder
from eegloom.evaluation.systems.baselines import fit_baseline
from eegloom.evaluation.systems.names import SYSTEMS
from eegloom.evaluation.systems.scoring import System, score_system
from eegloom.metrics import METRICS
from eegloom.targets.decision import Decision


def main(study: Path, channels: tuple[str, ...]) -> None:
    embedder = Embedder.load(study / "outputs/embedder")
    config, selector = embedder.config, embedder.selector
    splits = open_split(study, "train"), open_split(study, "validation")

    test = replace(selector.scorable(open_split(study, "test")), covariance=None)

    def show(name: str, network: Network, decision: Decision, read: tuple[str, ...]) -> None:
        system = System.from_network(network, read, decision)
        outcome, _ = score_system(system, config.target, test, selector.for_training(splits[0]))
        value = outcome.metrics[config.target.headline]
        print(f"  {name:40}{METRICS[config.target.headline].format(value)}")

    print(f"{machine()}\n{config.target.headline}")
    is_given = np.isin(config.channels, channels)[:, None]
    show("eegloom, all channels", embedder.embed, embedder.decision, config.channels)
    show("eegloom", lambda s: embedder.embed(s * is_given), embedder.decision, config.channels)
    data = ReadoutData.select(replace(selector, channels=channels, covariance=None), *splits)
    for name, baseline in config.target.baselines(data.training).items():
        fitted = fit_baseline(baseline(replace(config.signal, channels=channels)), data)
        show(f"{SYSTEMS[name]}, fitted on those", *fitted, channels)


if __name__ == "__main__":
    main(Path(sys.argv[1]), tuple(sorted(sys.argv[2:])))
