"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
Pattern = Annotated[
    str | None, typer.Option(help='Without a recordings.csv: names like "{subject}_{session}.edf".')
]
Dataset = Annotated[str | None, typer.Option(help="Apply this dataset's own preprocess settings.")]
Paths = Annotated[
    list[Path], typer.Argument(help="Recordings, or folders of them.", show_default=False)
]
ModelName = Annotated[
    str, typer.Option("--model", help="A model's folder, or a URI like models:/NAME@champion.")
]
Out = Annotated[Path, typer.Option("--out", help="The folder for the results.")]
GalleryFile = Annotated[Path, typer.Option("--gallery", help="The gallery's .npz file.")]
Stride = Annotated[
    float | None, typer.Option(min=0.05, help="Seconds from one window's start to the next.")
]
Device = Annotated[str, typer.Option(help="auto, cuda, mps or cpu.")]
Onnx = Annotated[bool, typer.Option("--onnx", help="Run the float model in ONNX Runtime.")]
Int8 = Annotated[bool, typer.Option("--int8", help="Run the int8 model in ONNX Runtime.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
