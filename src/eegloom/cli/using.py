"""Commands that turn recordings into vectors and tokens, and back."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from eegloom.cli.applying import finish, loaded_model, suiting
from eegloom.cli.options import (
    Assignments,
    Dataset,
    Device,
    Int8,
    ModelName,
    Onnx,
    Out,
    Paths,
    Stride,
)
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, format_count

if TYPE_CHECKING:
    from eegloom.model import Embeddings, Tokens
    from eegloom.model.inputs import Input

app = typer.Typer()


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
    if events and stride:
        raise EegloomError("--events puts a window at each trial, so it takes no --stride.")
    suit = suiting(loaded_model(model, device, onnx, int8), dataset, assignments, stride)

    def embedded(given: "Input") -> "Embeddings":
        return suit(given).embed(given.path, events=events and (given.events or True))

    _convert(paths, out, f".{kind}", "clean", embedded)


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
    suit = suiting(loaded_model(model, device, onnx), dataset, assignments, stride)
    _convert(paths, out, ".npz", "tokens", lambda given: suit(given).tokenize(given.path))


@app.command(epilog="Example: eegloom decode tokens/a.npz --model outputs/model --out back/a.edf")
def decode(
    tokens: Annotated[Path, typer.Argument(help="A file from `eegloom tokenize`.")],
    model: ModelName,
    out: Annotated[Path, typer.Option(help="FILE.edf for the waveform, or FILE.npz for spectra.")],
    device: Device = "auto",
) -> None:
    """Turn tokens back into spectra or, with several levels, into the waveform."""
    decoded = loaded_model(model, device).decode(tokens)
    decoded.save(out)
    log.info("Wrote %s%s.", out, " (simulated)" * decoded.simulated)


@app.command(epilog="Example: eegloom export --model outputs/model --out embedder.onnx")
def export(
    model: ModelName,
    out: Annotated[Path, typer.Option(help="An .onnx file.")],
    int8: Annotated[bool, typer.Option("--int8", help="The int8 model, if it has one.")] = False,
) -> None:
    """Write the embedder as ONNX. It takes windows that are preprocessed and scaled already."""
    from eegloom.core.storage import atomic_write

    if out.suffix.lower() != ".onnx":
        raise EegloomError(f"--out {out} must end in .onnx.")
    loaded = loaded_model(model, "cpu", onnx=not int8, int8=int8)
    with atomic_write(out) as draft:
        draft.write_bytes(loaded.onnx())
    own = loaded.config.preprocess
    log.info(
        "Wrote %s. It takes windows of %d s at %d Hz, in microvolts divided by %g, of: %s.",
        *(out, own.window_s, own.rate_hz, own.scale_uv, ", ".join(loaded.channels)),
    )


def _convert(
    paths: list[Path],
    out: Path,
    ending: str,
    array: str,
    convert: Callable[["Input"], "Embeddings | Tokens"],
) -> None:
    from eegloom.model.inputs import each, inputs_of, refuse_clashes

    refuse_clashes(inputs := inputs_of(paths), out, ending, array)
    simulated = []

    def write(given: "Input") -> None:
        (result := convert(given)).save(out / f"{given.stem}{ending}")
        simulated.append(result.simulated)

    problems = each(inputs, write)
    log.info("Wrote %s to %s.", format_count(len(simulated), "file"), out)
    finish(problems, simulated=any(simulated))
