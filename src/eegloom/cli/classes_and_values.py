"""Commands for a model of classes or of a value: apply it, and adapt it to a new person."""

from dataclasses import replace
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from eegloom.cli.applying import (
    ModelOptions,
    embed_file,
    note_if_simulated,
    raise_if_files_failed,
    takes_model,
    taking_turns,
    write_results,
)
from eegloom.cli.continuous import write_events, write_hypnogram
from eegloom.cli.options import Events, FileFormat, Out, Participants, Paths, Pattern, Stride
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, format_count

if TYPE_CHECKING:
    from eegloom.core.provenance import Provenance
    from eegloom.model import Embeddings, Model, Predictions
    from eegloom.model.inputs import InputFile

Result = TypeVar("Result", "Embeddings", "Predictions")

app = typer.Typer()


@app.command(epilog="Example: eegloom predict *.edf --events --model outputs/model --out answers")
@takes_model()
def predict(
    options: ModelOptions,
    paths: Paths,
    out: Out,
    events: Events = False,
    pattern: Pattern = None,
    participants: Participants = None,
    stride: Stride = None,
    file_format: FileFormat = "npz",
) -> None:
    """Write each window's class or value to OUT and score any labels, or write detected events."""
    import numpy as np

    from eegloom.corpus.store import EVENT
    from eegloom.evaluation.predictions import describe_answers, describe_score, write_people
    from eegloom.model.inputs import find_inputs, was_developed_on
    from eegloom.targets.classes.sleep import are_sleep_stages

    loaded = options.load()
    loaded.require_predictor()
    model_for = options.configure_per_file(loaded, stride, events=events)
    column, results, of_people = loaded.embedder.config.label, [], []
    rule = loaded.decision.rule
    inputs = find_inputs(paths, pattern, participants, report=True)
    if loaded.embedder.config.target_kind == "events":
        write_events(model_for, inputs, out, f".{file_format}")
        return
    is_continuous = stride or rule.uses_neighbours or rule.event_rule
    if column == EVENT and not (events or is_continuous):
        log.warning("The model learned from trials. --events cuts these files into trials too.")

    def predict_file(file: "InputFile") -> "Predictions":
        model = model_for(file)
        answers = model.predict(file.path, events=events and (file.events_file or True))
        answers = _with_labels(answers, model, file)
        if was_developed_on(model, file):
            log.warning("%s was used to train or calibrate the model, so is not scored.", file.path)
            shown = replace(answers, labels=np.full(len(answers.labels), ""))
        else:
            results.append(shown := answers)
        typer.echo(f"{file.path}: {describe_answers(shown, rule)}")
        if file.row:
            of_people.append((file.row, shown))
        return answers

    def score_all() -> None:
        if len(results) > 1 and (score := describe_score(results, rule)):
            typer.echo(f"All {len(results)} files. {score}")
        if loaded.embedder.config.label_is_personal and of_people:
            with taking_turns(out / "people.csv"):
                write_people(out / "people.csv", of_people)

    write_night = (
        partial(write_hypnogram, loaded)
        if are_sleep_stages(rule.class_names, loaded.config.preprocess.window_s)
        else None
    )
    write_results(inputs, predict_file, out, f".{file_format}", score_all, write_night)


@app.command(epilog="Example: eegloom calibrate first.edf --events --model outputs/model --out own")
@takes_model(without=["onnx", "int8"])
def calibrate(
    options: ModelOptions,
    paths: Paths,
    out: Annotated[Path, typer.Option(help="A folder for the person's own model.")],
    events: Events = False,
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="Use no class or value, only the EEG itself.")
    ] = False,
) -> None:
    """Save a copy of the model that is adapted to the one person in these recordings."""
    from eegloom.corpus.provenance import file_provenance
    from eegloom.corpus.store import EVENT
    from eegloom.model.calibration import check_same_calibration
    from eegloom.model.inputs import find_inputs, process_inputs

    loaded, inputs = options.load(), find_inputs(paths)
    loaded.require_predictor()
    loaded.decision.check_can_calibrate(labelled=not unlabelled)
    if loaded.embedder.config.label == EVENT and not (events or unlabelled):
        raise EegloomError(
            "The model's labels are those of trials. Add --events to use them, or --unlabelled to "
            "do without."
        )
    _check_one_person(inputs)
    _check_out(out)
    model_for = options.configure_per_file(loaded, events=events)
    results: list[Embeddings] = []
    runs: list[Embeddings] = []
    origins: list[Provenance] = []

    def read_file(file: "InputFile") -> None:
        model = model_for(file)
        results.append(_with_labels(embed_file(model, file, events=events), model, file))
        if model.decision.rule.event_rule:
            runs.append(model.embed(file.path))
        origins.append(file_provenance(file.path, model.config.preprocess, file.events_file))

    raise_if_files_failed(process_inputs(inputs, read_file))
    provenance = reduce(or_, origins)
    calibrated = loaded.calibrate(*results, runs=runs, unlabelled=unlabelled, provenance=provenance)
    with taking_turns(out):
        if (out / "model.json").is_file():
            earlier = replace(options, model=str(out), device="cpu").load()
            if not _is_from_same_recordings(earlier, loaded, provenance):
                check_same_calibration(out, calibrated.decision)
            (out / "model.json").unlink()  # `Model.save` keeps every other calibration.
        calibrated.save(out)
    count = sum(int(result.answered.sum()) for result in results)
    kind = f"{'un' if unlabelled else ''}labelled {'trial' if events else 'window'}"
    log.info("Calibrated on %s. Use it with --model %s.", format_count(count, kind), out)
    note_if_simulated(calibrated.config.simulated)


def _with_labels(result: Result, model: "Model", file: "InputFile") -> Result:
    """Give a file's result the true labels, where those are known."""
    import numpy as np

    from eegloom.corpus.store import EVENT

    column = model.embedder.config.label
    if column == EVENT:
        return result
    label = file.row.label(column) if file.row and not file.row_is_guess else ""
    return replace(result, labels=np.full(len(result.labels), label))


def _check_one_person(inputs: "list[InputFile]") -> None:
    people = sorted({file.row.person for file in inputs if file.row and not file.row_is_guess})
    if len(people) > 1:
        subjects = ", ".join(subject for _, subject in people)
        raise EegloomError(
            f"These recordings are of {len(people)} people ({subjects:.80}), but a calibrated "
            "model is for one. Name only that person's files."
        )


def _is_from_same_recordings(earlier: "Model", model: "Model", recordings: "Provenance") -> bool:
    """Return whether `earlier` is `model`, calibrated only on recordings among `recordings`."""
    added = earlier.trained_on - model.trained_on
    is_same_model = earlier.fingerprint == model.fingerprint
    return is_same_model and bool(added) and added <= set(recordings.trained_on)


def _check_out(out: Path) -> None:
    """Refuse an `out` that holds anything other than a calibrated model."""
    from eegloom.core.storage import is_taken
    from eegloom.model.bundle import ModelConfig

    if is_taken(out) and not ((out / "model.json").is_file() and ModelConfig.load(out).calibrated):
        raise EegloomError(f"--out {out} exists, and is no calibrated model. Name a new folder.")
