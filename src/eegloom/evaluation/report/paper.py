"""The folder for a paper: vector figures with their numbers, the participants, and the methods."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection, PathCollection, PolyCollection
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from eegloom.core.findings import Findings, Table
from eegloom.core.storage import atomic_write, write_csv, write_file
from eegloom.corpus.label_types import infer_label_type, parse_number
from eegloom.embedder.config import EmbedderConfig
from eegloom.evaluation.report.methods import describe_methods
from eegloom.evaluation.results import CrossValidation, Scorecard
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.people import PEOPLE_FILE

PAPER = "paper"

# Text stays editable, and the same figure gives the same file.
_FOR_JOURNALS: dict[Any, Any] = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "0"}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_MAX_CATEGORIES = 10


def write_paper(
    folder: Path,
    findings: Findings,
    config: EmbedderConfig,
    test: Scorecard,
    settings: EvaluationSettings,
    folds: CrossValidation | None = None,
) -> None:
    """Write the subfolder for a paper, after `findings` have been saved."""
    folder, people = folder / PAPER, findings.tables[PEOPLE_FILE]
    shutil.rmtree(folder, ignore_errors=True)
    export_figures(folder, findings.figures, settings.figure_format, simulated=test.simulated)
    answers = {"subject", "windows", "answered", "true", "predicted", "probability", "fold"}
    columns = dict.fromkeys(name for row in people for name in row)
    described = [n for n in columns if n not in {*answers, *test.systems} and n[:2] != "p_"]
    rows = describe_participants(people, described, "true" if test.by_person else None)
    write_csv(folder / "participants.csv", rows, in_each_row={"simulated": test.simulated})
    write_file(folder / "methods.md", describe_methods(config, test, folds))


def export_figures(
    folder: Path, figures: Mapping[str, Figure], file_format: str, *, simulated: bool
) -> None:
    """Write each figure as svg or pdf, and what it draws as CSV."""
    for name, figure in figures.items():
        path = folder / name
        with atomic_write(path.with_suffix(f".{file_format}")) as draft, rc_context(_FOR_JOURNALS):
            figure.savefig(draft, metadata=_NO_DATE[file_format])
        rows = [
            {"panel": axes.get_title() or number, "series": series, "x": x, "y": y, "value": value}
            for number, axes in enumerate(figure.axes, 1)
            if axes.get_label() != "<colorbar>"
            for series, x, y, value in _list_drawn(axes)
        ]
        write_csv(path.with_suffix(".csv"), rows, in_each_row={"simulated": simulated})


def describe_participants(people: Table, columns: Sequence[str], by: str | None) -> Table:
    """Summarise the `columns` of people.csv: for everyone, and for each class in `by`."""
    groups = {"All": list(people)}
    if by and all(isinstance(row[by], str) for row in people):
        for name in sorted({row[by] for row in people}):
            groups[f"Class {name}"] = [row for row in people if row[by] == name]
    rows = [{"": "People"} | {name: str(len(group)) for name, group in groups.items()}]
    for column in ("windows", *columns):
        cells = {
            name: [str(row[column]) for row in group if row.get(column)]
            for name, group in groups.items()
        }
        if infer_label_type(cells["All"]) == "number" and len(set(cells["All"])) != 2:
            summaries = {name: _summarise_numbers(some) for name, some in cells.items()}
            rows.append({"": f"{column}: mean (SD), range"} | summaries)
        elif len(set(cells["All"])) <= _MAX_CATEGORIES:
            for value in sorted(set(cells["All"])):
                counts = {name: str(some.count(value)) for name, some in cells.items()}
                rows.append({"": f"{column}: {value}"} | counts)
    return rows


def _summarise_numbers(cells: Sequence[str]) -> str:
    values = list(map(parse_number, cells))
    if len(values) < 2:
        return "".join(cells)
    return f"{fmean(values):.4g} ({stdev(values):.3g}), {min(values):g} to {max(values):g}"


def _list_drawn(axes: Axes) -> Iterator[tuple[str, object, object, object]]:
    """Yield the series, x, y and any value of each point that the axes draw."""
    ticks = [label.get_text() for label in axes.get_xticklabels()]
    for image in axes.images:
        values, (left, right, bottom, top) = np.asarray(image.get_array()), image.get_extent()
        first, last = (bottom, top) if image.origin == "lower" else (top, bottom)
        for (row, column), value in np.ndenumerate(values):
            x = left + (column + 0.5) * (right - left) / values.shape[1]
            yield "image", x, first + (row + 0.5) * (last - first) / len(values), value
    for line in axes.lines:
        if line.get_transform() == axes.transData and axes.axison:
            yield from ((_name(line, "line"), x, y, "") for x, y in np.asarray(line.get_xydata()))
    for bars in axes.containers:
        if isinstance(bars, BarContainer):
            names: Sequence[object] = (
                ticks if len(ticks) == len(bars) else [bar.get_center()[0] for bar in bars]
            )
            yield from (("bar", n, b.get_height(), "") for n, b in zip(names, bars, strict=True))
    for drawn in axes.collections:
        if isinstance(drawn, PathCollection):
            yield from ((_name(drawn, "point"), x, y, "") for x, y in np.array(drawn.get_offsets()))
        elif isinstance(drawn, PolyCollection | LineCollection):
            outline = (point for path in drawn.get_paths() for point in np.asarray(path.vertices))
            yield from ((_name(drawn, "interval"), x, y, "") for x, y in outline)
        elif isinstance(drawn, PatchCollection):  # A scalp map, whose label lists its channels.
            channels, values = str(drawn.get_label()).split("\n"), np.asarray(drawn.get_array())
            yield from ((name, "", "", v) for name, v in zip(channels, values, strict=True))


def _name(artist: Any, unnamed: str) -> str:
    """Matplotlib gives an artist without a label one such as _child0."""
    label = str(artist.get_label())
    return unnamed if not label or label.startswith(("_child", "_nolegend")) else label.lstrip("_")
