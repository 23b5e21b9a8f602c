"""Cross-validating a study of continuous EEG, and printing its scores."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchmarks.studies import init, run
from eegloom.evaluation.results import CrossValidation, Estimates
from eegloom.metrics import METRICS
from eegloom.model import Model
from eegloom.recordings.listing.manifest import Row, read_manifest, write_manifest

_RESULT = "study/crossvalidation"


def crossvalidate(
    scratch: Path, rows: Sequence[Row], assignments: Sequence[str], *options: str
) -> CrossValidation:
    """Make the study, unless it is there already, and cross-validate it without EEGNet."""
    if not (scratch / "study").exists():
        write_manifest(scratch / "data", rows)
        init(scratch / "study", scratch / "data", ["evaluation.eegnet_steps=0", *assignments])
    run(scratch / "study", "eegloom", "crossvalidate", *options)
    return CrossValidation.read(scratch / _RESULT / "crossvalidation.json")


def list_tested(scratch: Path) -> Iterator[tuple[Model, list[Path]]]:
    """Yield each test person's recordings, with the model of their fold."""
    for folder in sorted((scratch / _RESULT).glob("*/outputs/model")):
        model, data = Model.load(folder, "cpu"), folder.parents[1] / "data"
        rows = [row for row in read_manifest(data) if row.split == "test"]
        for person in sorted({row.subject for row in rows}):
            yield model, sorted(data / row.path for row in rows if row.subject == person)


def print_estimates(systems: Mapping[str, Estimates]) -> None:
    for system, estimates in systems.items():
        cells = [
            "{} {} ({} to {})".format(
                name, *(METRICS[name].format(v or 0) for v in (e.value, e.low, e.high))
            )
            for name, e in estimates.items()
            if e.low is not None and e.high is not None
        ]
        print(f"  {system}: {', '.join(cells)}")
