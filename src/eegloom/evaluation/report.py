"""outputs/report.html: one page, with nothing outside it, from what the stages wrote."""

import base64
import csv
import io
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from eegloom import plots
from eegloom.core.storage import atomic_write
from eegloom.evaluation import wording
from eegloom.evaluation.summary import read_json

_LIBRARIES = (
    "eegloom",
    "torch",
    "numpy",
    "scipy",
    "scikit-learn",
    "pytorch-metric-learning",
    "mne",
    "dvc",
    "onnxruntime",
)


def write_report(outputs: Path, *, title: str, origin: Mapping[str, str], settings: str) -> Path:
    """`origin` names the commit and the data, and `settings` is the text of params.yaml."""
    metrics = {path.stem: read_json(path) for path in (outputs / "metrics").glob("*.json")}
    test, folder = metrics["validate"], outputs / "plots"
    pictures = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.glob("*/*.png")}
    for stage, name, columns in (
        ("pretrain_tokenizer", "Tokenizer: amplitude error", ("amplitude_loss", "amplitude_error")),
        ("train_embedder", "Embedder: loss", ("loss", "loss")),
    ):
        figure = _curves(folder / stage, name, columns)
        figure.savefig(png := io.BytesIO(), dpi=110)
        pictures[f"{stage}/curves.png"] = png.getvalue()

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        title=title,
        words=wording,
        metrics=metrics,
        test=test,
        details=read_json(folder / "validate/validation.json"),
        quality=read_json(folder / "preprocess/quality.json"),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        origin=origin,
        settings=settings,
        versions={"Python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
    )
    with atomic_write(path := outputs / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def _curves(folder: Path, title: str, columns: tuple[str, str]) -> Figure:
    figure, axes = plots.new_figure(title, "Step", "")
    for name, column, style in zip(("training", "validation"), columns, ("-", ".-"), strict=True):
        with (folder / f"{name}.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        axes.plot(
            *([float(row[key]) for row in rows] for key in ("step", column)), style, label=name
        )
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure
