"""What `predict` writes for continuous recordings: events, and the hypnogram of a night."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from eegloom.cli.applying import write_results
from eegloom.core.errors import EegloomError

if TYPE_CHECKING:
    from eegloom.model import Model, Predictions
    from eegloom.model.inputs import InputFile


def write_events(
    model_for: Callable[["InputFile"], "Model"],
    inputs: "list[InputFile]",
    out: Path,
    extension: str,
) -> None:
    """Write each recording's events, beside the answers for its windows."""
    from eegloom.model.result_files import write_without_loss

    for file in inputs:
        if (out / file.output_stem).parent.resolve() == file.path.parent.resolve():
            raise EegloomError(
                f"--out {out} holds {file.path.name}, so its detected events would later be read "
                "as its true ones. Name another folder."
            )

    def detect(file: "InputFile") -> "Predictions":
        found = model_for(file).detect(file.path)
        with write_without_loss(out / f"{file.output_stem}_events.tsv", file.path) as draft:
            found.save(draft)
        typer.echo(f"{file.path}: {found.describe()}")
        return found.windows

    write_results(inputs, detect, out, extension)


def write_hypnogram(model: "Model", answers: "Predictions", stem: Path) -> None:
    """Write a night's picture and its summary."""
    from eegloom.core.findings import Findings
    from eegloom.core.provenance import Provenance
    from eegloom.targets.classes.sleep import Night, draw_hypnograms

    night = Night(answers.start_s, answers.predicted, model.config.preprocess.window_s)
    Findings(
        Provenance(simulated=answers.simulated),
        documents={f"{stem.name}_night.json": night.summarise()},
        figures={f"{stem.name}_hypnogram.png": draw_hypnograms({stem.name: night})},
    ).save(stem.parent)
