"""Commands that compare recordings with enrolled ones."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import eegloom
from eegloom.cli.applying import finish, loaded_model, suiting
from eegloom.cli.options import (
    AsJson,
    Assignments,
    Dataset,
    Device,
    GalleryFile,
    Int8,
    ModelName,
    Paths,
    Pattern,
    Stride,
)
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, format_count

if TYPE_CHECKING:
    from eegloom.model.inputs import Input

app = typer.Typer()


@app.command(epilog="Example: eegloom enroll recordings --model outputs/model --gallery people.npz")
def enroll(
    paths: Paths,
    model: ModelName,
    gallery: GalleryFile,
    name: Annotated[str | None, typer.Option(help="The label of all these recordings.")] = None,
    label: Annotated[
        str | None, typer.Option(help="The column that has the labels. Else: the model's own.")
    ] = None,
    pattern: Pattern = None,
    stride: Stride = None,
    int8: Int8 = False,
    dataset: Dataset = None,
    assignments: Assignments = None,
    device: Device = "auto",
) -> None:
    """Add labelled recordings to a gallery, for `identify` and `search`."""
    from eegloom.model.inputs import each, enrol, inputs_of

    loaded = loaded_model(model, device, int8=int8)
    enrolled = (
        eegloom.Gallery.load(gallery, loaded) if gallery.exists() else eegloom.Gallery(loaded)
    )
    suit, inputs = suiting(loaded, dataset, assignments, stride), inputs_of(paths, pattern)
    column = label or loaded.embedder.config.label
    if not name and any(given.guessed for given in inputs):
        log.warning("Subjects were guessed from the files' names. --pattern can state them.")
    before = enrolled.labels_by_recording
    problems = each(inputs, lambda given: enrol(enrolled, suit(given), given, column, name))
    if len(problems) < len(inputs):
        enrolled.save(gallery)
        _tell_changes(before, enrolled.labels_by_recording)
        names = enrolled.labels
        listed = f": {', '.join(names):.300}" if names else ""
        log.info("%s has %s%s.", gallery, format_count(len(names), "label"), listed)
    finish(problems, simulated=enrolled.simulated)


@app.command(epilog="Example: eegloom identify new.edf --model outputs/model --gallery people.npz")
def identify(
    paths: Paths,
    model: ModelName,
    gallery: Annotated[
        Path | None, typer.Option(help="From `enroll`. Else: the model's own classes.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            min=-1, max=1, help="A cosine, else the validated one. With no gallery, a probability."
        ),
    ] = None,
    as_json: AsJson = False,
    int8: Int8 = False,
    dataset: Dataset = None,
    assignments: Assignments = None,
    device: Device = "auto",
) -> None:
    """Name the person or class in each recording, or answer "unknown"."""
    from eegloom.model.gallery import classify
    from eegloom.model.inputs import each, inputs_of

    loaded = loaded_model(model, device, int8=int8)
    enrolled = eegloom.Gallery.load(gallery, loaded) if gallery else None
    if enrolled is None and not loaded.decision.probe:
        raise EegloomError("A model of people needs --gallery. `eegloom enroll` makes one.")
    suit, answers, simulated = suiting(loaded, dataset, assignments), {}, []

    def answer(given: "Input") -> None:
        embedded = suit(given).embed(given.path)
        simulated.append(embedded.simulated)
        if enrolled is None:
            answers[given.path] = classify(embedded, threshold or 0)
        else:
            answers[given.path] = enrolled.identify(embedded, threshold=threshold)

    problems = each(inputs_of(paths), answer)
    if as_json:
        typer.echo(json.dumps([{"file": str(p)} | asdict(a) for p, a in answers.items()], indent=2))
    else:
        for path, own in answers.items():
            measure = "cosine" if gallery else "mean probability"
            scores = f"{measure} {own.score:.2f} for {own.nearest}"
            if gallery or threshold:
                scores += f", threshold {own.threshold:.2f}"
            typer.echo(f"{path}: {own.name or 'unknown'} ({scores})")
    if enrolled and threshold is None and not loaded.decision.probe:
        log.info(
            "Going by validation, about %.0f%% of a stranger's windows pass this threshold for one "
            "of %s. --threshold raises it.",
            *(100 * enrolled.stranger_rate, format_count(len(enrolled.labels), "person", "people")),
        )
    finish(problems, simulated=any(simulated) or bool(enrolled and enrolled.simulated))


@app.command(
    epilog="Example: eegloom search a.edf --start 30 --model outputs/model --gallery g.npz"
)
def search(
    file: Annotated[Path, typer.Argument(help="The recording that holds the stretch.")],
    model: ModelName,
    gallery: Annotated[Path | None, typer.Option(help="Search it. Else: FILE itself.")] = None,
    start: Annotated[float, typer.Option(min=0, help="Of the stretch, in seconds.")] = 0,
    windows: Annotated[int, typer.Option(min=1, help="Its length, in the model's windows.")] = 1,
    top: Annotated[int, typer.Option(min=1, help="How many matches to list.")] = 10,
    as_json: AsJson = False,
    int8: Int8 = False,
    dataset: Dataset = None,
    assignments: Assignments = None,
    device: Device = "auto",
) -> None:
    """List the windows that are most like a stretch of a recording."""
    from eegloom.model.inputs import Input

    loaded, given = loaded_model(model, device, int8=int8), Input(file, file)
    enrolled = eegloom.Gallery.load(gallery, loaded) if gallery else eegloom.Gallery(loaded)
    own, length_s = suiting(loaded, dataset, assignments)(given), loaded.config.preprocess.window_s
    query = own.embed(file, start_s=[start + n * length_s for n in range(windows)])
    if not gallery:
        enrolled.add(given.name, own.embed(file))
    matches = enrolled.search(query, top=top, within=given.name)
    if as_json:
        typer.echo(json.dumps([asdict(match) for match in matches], indent=2))
    else:
        log.info("Cosine     Start  Recording and label")
        for m in matches:
            typer.echo(f"{m.score:6.2f} {m.start_s:7.1f} s  {m.recording}  {m.label}".rstrip())
    finish([], simulated=enrolled.simulated or query.simulated)


def _tell_changes(before: dict[str, set[str]], after: dict[str, set[str]]) -> None:
    """Two folders may use one code for two people, and only the user can know."""
    new = after.keys() - before.keys()
    log.info("Added %s.", format_count(len(new), "recording"))
    joined = set().union(*(after[name] for name in new)) & set().union(*before.values())
    if joined:
        log.info("Enrolled before, and taken to be the same: %.300s.", ", ".join(sorted(joined)))
    for name, labels in before.items():
        if labels and labels != after[name]:
            log.info("%s was %s, and is now %s.", name, *map(", ".join, (labels, after[name])))
