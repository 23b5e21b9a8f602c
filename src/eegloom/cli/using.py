"""Commands that apply a model to recordings."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import eegloom
from eegloom.cli.options import (
    AsJson,
    Assignments,
    Dataset,
    Device,
    GalleryFile,
    Int8,
    ModelName,
    Onnx,
    Out,
    Paths,
    Pattern,
    Stride,
)
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bulleted

if TYPE_CHECKING:
    from eegloom.model import Embeddings, Model, Tokens
    from eegloom.model.inputs import Input

app = typer.Typer()

_SIMULATED = "This comes from simulated data, or from a model trained on it."


@app.command(epilog="Example: eegloom embed *.edf --model outputs/model --out vectors")
def embed(
    paths: Paths,
    model: ModelName,
    out: Out,
    events: Annotated[
        bool, typer.Option("--events", help="One vector for each trial, with its class in labels.")
    ] = False,
    stride: Stride = None,
    kind: Annotated[
        Literal["npz", "parquet", "csv"], typer.Option("--format", help="Of the results.")
    ] = "npz",
    onnx: Onnx = False,
    int8: Int8 = False,
    dataset: Dataset = None,
    assignments: Assignments = None,
    device: Device = "auto",
) -> None:
    """Write a vector for each window to OUT/<stem>.npz: embeddings, start_s, clean."""
    suit = _suiting(_load(model, device, onnx, int8), dataset, assignments, stride)
    _convert(
        paths,
        out,
        f".{kind}",
        lambda given: suit(given).embed(given.path, events=events and (given.events or True)),
    )


@app.command(epilog="Example: eegloom tokenize *.edf --model outputs/model --out tokens")
def tokenize(
    paths: Paths,
    model: ModelName,
    out: Out,
    stride: Stride = None,
    onnx: Onnx = False,
    dataset: Dataset = None,
    assignments: Assignments = None,
    device: Device = "auto",
) -> None:
    """Write a code for each second of each channel to OUT/<stem>.npz: tokens, start_s, channels."""
    suit = _suiting(_load(model, device, onnx), dataset, assignments, stride)
    _convert(paths, out, ".npz", lambda given: suit(given).tokenize(given.path))


@app.command(epilog="Example: eegloom decode tokens/a.npz --model outputs/model --out back/a.edf")
def decode(
    tokens: Annotated[Path, typer.Argument(help="A file from `eegloom tokenize`.")],
    model: ModelName,
    out: Annotated[Path, typer.Option(help="FILE.edf for the waveform, or FILE.npz for spectra.")],
    device: Device = "auto",
) -> None:
    """Turn tokens back into spectra or, with several levels, into the waveform."""
    decoded = _load(model, device).decode(tokens)
    decoded.save(out)
    log.info("Wrote %s%s.", out, " (simulated)" * decoded.simulated)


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

    loaded = _load(model, device, int8=int8)
    enrolled = (
        eegloom.Gallery.load(gallery, loaded) if gallery.exists() else eegloom.Gallery(loaded)
    )
    suit, inputs = _suiting(loaded, dataset, assignments, stride), inputs_of(paths, pattern)
    column = label or loaded.embedder.config.label
    if not name and any(given.guessed for given in inputs):
        log.warning("Subjects were guessed from the files' names. --pattern can state them.")
    problems = each(inputs, lambda given: enrol(enrolled, suit(given), given, column, name))
    if len(problems) < len(inputs):
        enrolled.save(gallery)
        names = enrolled.labels
        log.info("%s has %d labels: %.300s", gallery, len(names), ", ".join(names) or "none")
    _finish(problems, simulated=enrolled.simulated)


@app.command(epilog="Example: eegloom identify new.edf --model outputs/model --gallery people.npz")
def identify(
    paths: Paths,
    model: ModelName,
    gallery: GalleryFile,
    threshold: Annotated[
        float | None, typer.Option(min=-1, max=1, help="A cosine. Else: the validated one.")
    ] = None,
    as_json: AsJson = False,
    int8: Int8 = False,
    dataset: Dataset = None,
    assignments: Assignments = None,
    device: Device = "auto",
) -> None:
    """Name the person or class in each recording, or answer "unknown"."""
    from eegloom.model.inputs import each, inputs_of

    enrolled = eegloom.Gallery.load(gallery, _load(model, device, int8=int8))
    suit, answers = _suiting(enrolled.model, dataset, assignments), {}

    def answer(given: "Input") -> None:
        answers[given.path] = enrolled.identify(suit(given).embed(given.path), threshold=threshold)

    problems = each(inputs_of(paths), answer)
    if as_json:
        typer.echo(json.dumps([{"file": str(p)} | asdict(a) for p, a in answers.items()], indent=2))
    else:
        for path, own in answers.items():
            scores = f"cosine {own.score:.2f} with {own.nearest}, threshold {own.threshold:.2f}"
            typer.echo(f"{path}: {own.name or 'unknown'} ({scores})")
    _finish(problems, simulated=enrolled.simulated)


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

    loaded, given = _load(model, device, int8=int8), Input(file, file)
    enrolled = eegloom.Gallery.load(gallery, loaded) if gallery else eegloom.Gallery(loaded)
    own, length_s = _suiting(loaded, dataset, assignments)(given), loaded.config.preprocess.window_s
    query = own.embed(file, start_s=[start + n * length_s for n in range(windows)])
    if not gallery:
        enrolled.add(given.name, own.embed(file))
    matches = enrolled.search(query, top=top, within=given.name)
    if as_json:
        typer.echo(json.dumps([asdict(match) for match in matches], indent=2))
    else:
        for m in matches:
            typer.echo(f"{m.score:5.2f}  {m.start_s:8.1f} s  {m.recording}  {m.label}".rstrip())
    _finish([], simulated=enrolled.simulated or query.simulated)


@app.command(epilog="Example: eegloom export --model outputs/model --out embedder.onnx")
def export(
    model: ModelName,
    out: Annotated[Path, typer.Option(help="An .onnx file.")],
    int8: Annotated[bool, typer.Option("--int8", help="The int8 model, if it has one.")] = False,
) -> None:
    """Write the embedder as ONNX. It takes windows that are preprocessed and scaled already."""
    from eegloom.core.storage import atomic

    if out.suffix.lower() != ".onnx":
        raise EegloomError(f"--out {out} must end in .onnx.")
    loaded = _load(model, "cpu", onnx=not int8, int8=int8)
    with atomic(out) as draft:
        draft.write_bytes(loaded.onnx())
    log.info("Wrote %s. Its channels, in order: %s.", out, ", ".join(loaded.channels))


def _load(name: str, device: str, onnx: bool = False, int8: bool = False) -> "Model":
    return eegloom.load(name, device=device, engine="int8" if int8 else "onnx" if onnx else "torch")


def _suiting(
    model: "Model",
    dataset: str | None,
    assignments: list[str] | None,
    stride_s: float | None = None,
) -> Callable[["Input"], "Model"]:
    from eegloom.model.inputs import suited
    from eegloom.study.params import parsed

    changes = {k.removeprefix("preprocess."): v for k, v in parsed(assignments or []).items()}
    changes |= {"stride_s": stride_s} if stride_s else {}
    model.with_settings(dataset=dataset, **changes)  # A mistake is named once, not for each file.
    return lambda given: suited(model, given, dataset, changes)


def _convert(
    paths: list[Path], out: Path, ending: str, convert: Callable[["Input"], "Embeddings | Tokens"]
) -> None:
    from eegloom.model.inputs import each, inputs_of, refuse_clashes

    refuse_clashes(inputs := inputs_of(paths), out, ending)
    simulated = []

    def write(given: "Input") -> None:
        (result := convert(given)).save(out / f"{given.stem}{ending}")
        simulated.append(result.simulated)

    problems = each(inputs, write)
    log.info("Wrote %d of %d files to %s.", len(simulated), len(inputs), out)
    _finish(problems, simulated=any(simulated))


def _finish(problems: list[str], *, simulated: bool) -> None:
    if simulated:
        log.info(_SIMULATED)
    if problems:
        raise EegloomError(bulleted("These could not be used:", dict.fromkeys(problems)))
