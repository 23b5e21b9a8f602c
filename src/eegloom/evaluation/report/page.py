"""report.html: one self-contained page, of a study, a cross-validation or another cohort."""

import base64
import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from eegloom.core.findings import Findings, mark_as_simulated
from eegloom.core.storage import write_file
from eegloom.evaluation.report import verdict, wording
from eegloom.evaluation.report.methods import list_versions
from eegloom.evaluation.results import CrossValidation, Details, Scorecard, read_json
from eegloom.evaluation.systems import names
from eegloom.metrics import METRICS
from eegloom.plots import add_legend, new_figure

_CURVES = {
    "pretrain_tokenizer": ("Tokenizer: amplitude error", "amplitude_loss", "amplitude_error"),
    "pretrain_encoder": ("Encoder: loss on hidden patches", "loss", "loss"),
    "train_embedder": ("Embedder: loss", "loss", "loss"),
}
"""For each training stage: the title, and the columns of training.csv and validation.csv."""


@dataclass(frozen=True)
class Page:
    title: str
    test: Scorecard
    details: Details
    origin: Mapping[str, str]
    """Rows that name the commit and the data."""
    settings: str
    """As the text of a YAML file."""
    folds: CrossValidation | None = None

    def write(self, folder: Path, images: Mapping[str, bytes], **of_stages: Any) -> Path:
        """Write report.html. `images` are PNG files, by their paths within a study's plots."""
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
        page = environment.from_string(template).render(
            vars(self) | {"metrics": None} | of_stages,
            words=wording,
            verdicts=verdict,
            names=names,
            METRICS=METRICS,
            images={name: base64.b64encode(png).decode() for name, png in images.items()},
            versions=list_versions(),
        )
        write_file(folder / "report.html", page)
        return folder / "report.html"

    def publish(self, folder: Path, findings: Findings) -> None:
        """Write the findings of a test that no pipeline ran, and the page that shows them."""
        findings.save(folder)
        self.write(folder, {f"validate/{n}": (folder / n).read_bytes() for n in findings.figures})


def write_report(outputs: Path, *, title: str, origin: Mapping[str, str], settings: str) -> Path:
    """Write a study's report into `outputs`, and return its path. See `Page` for the arguments."""
    metrics = {path.stem: read_json(path) for path in (outputs / "metrics").glob("*.json")}
    metrics.setdefault("pretrain_encoder", {"steps": 0})  # A pipeline may do without that stage.
    plots = outputs / "plots"
    images = {png.relative_to(plots).as_posix(): png.read_bytes() for png in plots.glob("*/*.png")}
    for stage, description in _CURVES.items():
        if not metrics[stage]["steps"]:
            continue
        figure, png = _draw_curves(plots / stage, *description), io.BytesIO()
        if metrics[stage]["simulated"]:
            mark_as_simulated(figure)
        figure.savefig(png, dpi=110)
        images[f"{stage}/curves.png"] = png.getvalue()

    test = Scorecard.model_validate(metrics["validate"])
    page = Page(title, test, Details.read(plots / "validate/validation.json"), origin, settings)
    quality = read_json(plots / "preprocess/quality.json")
    folds = plots / "validate/crossvalidation/crossvalidation.json"
    pooled = CrossValidation.read(folds).intervals if test.crossvalidation else None
    return page.write(outputs, images, metrics=metrics, quality=quality, pooled_details=pooled)


def _draw_curves(folder: Path, title: str, training_column: str, validation_column: str) -> Figure:
    figure, axes = new_figure(title, "Step", "")
    for split, column, style in (
        ("training", training_column, "-"),
        ("validation", validation_column, ".-"),
    ):
        with (folder / f"{split}.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        steps = [float(row["step"]) for row in rows]
        axes.plot(steps, [float(row[column]) for row in rows], style, label=split)
    axes.set_ylim(bottom=0)
    add_legend(axes)
    return figure
