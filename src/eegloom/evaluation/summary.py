"""The result of a run, in a few lines for a terminal."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eegloom.core.errors import EegloomError
from eegloom.evaluation.wording import (
    SYSTEMS,
    describe_test,
    format_metric,
    give_verdict,
    headline_metric,
    list_caveats,
    within_sentence,
)
from eegloom.metrics import METRICS

_FURTHER_METRICS = ("top1", "balanced_accuracy", "kappa", "r2")
_NEXT = """\
Next:
  outputs/report.html    the whole result, as one page
  eegloom ui             runs and model versions in MLflow
  eegloom {command} FILE --model outputs/model --out results
  eegloom init STUDY --data FOLDER    a study of other recordings"""


def format_summary(metrics_folder: Path) -> str:
    """Summarise the run whose stages wrote their metrics into `metrics_folder`."""
    test = read_json(metrics_folder / "validate.json")
    audit = read_json(metrics_folder / "audit_codebook.json")
    headline = headline_metric(test)
    shown = [headline, *(n for n in _FURTHER_METRICS if n in test["model"] and n != headline)]
    rows = {
        title: [format_metric(name, test[system][name]) for name in shown]
        for system, title in SYSTEMS.items()
        if system in test
    }
    errors = audit["sample_error"]
    lines = [
        f"{describe_test(test)}:",
        *_format_table([METRICS[name].title for name in shown], rows),
        give_verdict(test).text.replace(". ", ".\n"),
        *_describe_by_person(test),
        f"Codebook: {audit['used_codes']} of {audit['codes']} codes used, "
        f"perplexity {audit['perplexity']:.0f}, amplitude error {errors['tokenizer']:.3f} "
        f"(k-means: {errors['kmeans']:.3f}).",
    ]
    command = "embed" if headline == "equal_error_rate" else "predict"
    return "\n".join([*lines, *list_caveats(test), "", _NEXT.format(command=command)])


def format_folds_summary(result: Mapping[str, Any]) -> str:
    """Summarise the content of crossvalidation.json."""
    mean, folds = result["mean"], result["folds"]
    metric, rows = headline_metric(mean), {}
    for system, title in SYSTEMS.items():
        if system in mean:
            values = [test[system][metric] for test in [*folds, mean]] + [result["margins"][system]]
            rows[title] = [format_metric(metric, value) for value in values]
    header = [*(f"Fold {number}" for number in range(len(folds))), "Mean", "± (95%)"]
    lines = [f"{describe_test(mean)}. {METRICS[metric].title}:", *_format_table(header, rows)]
    return "\n".join(
        [*lines, give_verdict(mean).text, *_describe_by_person(mean), *list_caveats(mean)]
    )


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON file that a stage has written, or say how to get it."""
    if not path.is_file():
        raise EegloomError(
            f"There is no {path.resolve()}. Run this in a study's top folder, after `dvc repro` "
            "or `dvc pull`."
        )
    return dict(json.loads(path.read_text(encoding="utf-8")))


def _describe_by_person(test: Mapping[str, Any]) -> list[str]:
    if "by_person" not in test:
        return []
    metric = headline_metric(test)
    value = format_metric(metric, test["by_person"]["model"][metric])
    title = within_sentence(METRICS[metric].title)
    return [f"With one answer for each person, the model's {title} is {value}."]


def _format_table(header: Sequence[str], rows: Mapping[str, Sequence[str]]) -> list[str]:
    widths = [max(len(title), 6) + 3 for title in header]
    return [
        f"  {name:20}" + "".join(map(str.rjust, cells, widths))
        for name, cells in {"": header, **rows}.items()
    ]
