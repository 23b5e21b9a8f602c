"""The cpu preset over three folds of a public set.

python -m benchmarks.decoding p300|ssvep|adhd|imagery FOLDER SCRATCH_FOLDER [KEY=VALUE...]

Each study gets only a description of its experiment, and any settings that are given.
"""

import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import edfio
from scipy.io import loadmat

from benchmarks.public import read_metrics
from benchmarks.studies import init, run
from benchmarks.timing import machine
from eegloom.evaluation.report.verdict import give_verdict
from eegloom.evaluation.results import Scorecard
from eegloom.evaluation.systems.names import title_systems
from eegloom.metrics import METRICS
from eegloom.recordings.listing.manifest import Row, write_manifest

_FOLDS = 3
ADHD_MONTAGE = "Fp1 Fp2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 T7 T8 P7 P8 Fz Cz Pz"
ADHD_RATE_HZ = 128
ADHD_COUNTS_PER_UV = 10  # The files state no unit. This brings them to the size of EEG.

Ranked = list[tuple[Row, int]]
"""Each recording, with the rank of its day or person. Those go to the folds in turn."""


class PublicSet(NamedTuple):
    list_recordings: Callable[[Path, Path], Ranked]
    """From the set's folder, and one for converted files."""
    description: tuple[str, ...]


def list_p300(source: Path, converted: Path) -> Ranked:
    paths = sorted(source.rglob("*.csv"))
    rows = [Row(path=str(path), subject="1", session=path.parent.name) for path in paths]
    return _rank(rows, [row.session for row in rows])


def list_ssvep(source: Path, converted: Path) -> Ranked:
    paths = sorted(source.rglob("*_raw.fif"))
    rows = [Row(path=str(path), subject=number_in(path.parent.name)) for path in paths]
    return _rank(rows, [row.subject for row in rows])


def list_imagery(source: Path, converted: Path) -> Ranked:
    paths = sorted(source.glob("*.edf"))
    rows = [Row(path=str(path), subject=number_in(path.stem.split("R")[0])) for path in paths]
    return _rank(rows, [row.subject for row in rows])


def list_adhd(source: Path, converted: Path) -> Ranked:
    """Write each bare (sample, channel) array as EDF. Each group is ranked by itself."""
    converted.mkdir(parents=True, exist_ok=True)
    ranked = []
    for group in ("ADHD", "Control"):
        rows = []
        for path in sorted((source / group).glob("*.mat")):
            counts = loadmat(path)[path.stem]
            microvolts = counts[: len(counts) - len(counts) % ADHD_RATE_HZ] / ADHD_COUNTS_PER_UV
            signals = [
                edfio.EdfSignal(samples, ADHD_RATE_HZ, label=name, physical_dimension="uV")
                for name, samples in zip(ADHD_MONTAGE.split(), microvolts.T, strict=True)
            ]
            edf = converted / f"{path.stem}.edf"
            edfio.Edf(signals).write(edf)
            rows.append(Row(path=str(edf), subject=number_in(path.stem), labels={"group": group}))
        ranked += _rank(rows, [row.subject for row in rows])
    return ranked


def number_in(name: str) -> str:
    return str(int(re.sub(r"\D", "", name)))


def _rank(rows: list[Row], names: list[str]) -> Ranked:
    numbers = [int(number_in(name)) for name in names]
    return [(row, sorted(set(numbers)).index(n)) for row, n in zip(rows, numbers, strict=True)]


SETS = {
    "p300": PublicSet(
        list_p300,
        (
            "embedder.label=event",
            "preprocess.events={1: standard, 2: target}",
            "preprocess.window_s=1",
            "split.by=recording",
        ),
    ),
    "ssvep": PublicSet(
        list_ssvep,
        (
            "embedder.label=event",
            "preprocess.events={1: rest, 2: 13Hz, 3: 21Hz, 4: 17Hz}",
            "preprocess.window_s=2",
            "preprocess.event_offset_s=2",
            "preprocess.gain=0.001",
        ),
    ),
    "imagery": PublicSet(
        list_imagery,
        (
            "embedder.label=event",
            "preprocess.events={T1: left, T2: right}",
            "preprocess.window_s=3.5",
            "preprocess.event_offset_s=0.5",
        ),
    ),
    # The groups differ in mains hum, which the low-pass keeps from telling them apart.
    "adhd": PublicSet(list_adhd, ("embedder.label=group", "preprocess.low_pass_hz=38")),
}


def make_fold(
    public: PublicSet, source: Path, scratch: Path, fold: int, assignments: Sequence[str] = ()
) -> Path:
    """Make the study of one fold, unless it is there already."""
    data, study = scratch / f"data-{fold}", scratch / f"study-{fold}"
    if not study.exists():
        rows = [
            row.model_copy(update={"split": "test" if rank % _FOLDS == fold else ""})
            for row, rank in public.list_recordings(source, scratch / "converted")
        ]
        write_manifest(data, rows)
        init(study, data, [*public.description, *assignments])
    return study


def main(public: PublicSet, source: Path, scratch: Path, assignments: list[str]) -> None:
    results = []
    for fold in range(_FOLDS):
        study = make_fold(public, source, scratch, fold, assignments)
        started = time.perf_counter()
        run(study, "dvc", "repro")
        print(f"Fold {fold} took {time.perf_counter() - started:.0f} s.", flush=True)
        results.append(read_metrics(study, "validate"))

    metric = results[0]["headline"]
    print(f"{machine()}\n{metric}: the mean, and each fold")
    tables = {"": results}
    if "by_person" in results[0]:
        tables[", by person"] = [result["by_person"] for result in results]
    for suffix, folds in tables.items():
        in_all = [key for key in folds[0] if all(key in fold for fold in folds)]
        for system, title in title_systems(in_all).items():
            scores = [fold[system][metric] for fold in folds]
            cells = "  ".join(METRICS[metric].format(score) for score in [fmean(scores), *scores])
            print(f"  {title + suffix:32}{cells}")
    for fold, result in enumerate(map(Scorecard.model_validate, results)):
        controls = {name: round(control.score, 3) for name, control in result.controls.items()}
        print(f"Fold {fold}, with the controls {controls}: {give_verdict(result).text}")


if __name__ == "__main__":
    main(SETS[sys.argv[1]], Path(sys.argv[2]).resolve(), Path(sys.argv[3]).resolve(), sys.argv[4:])
