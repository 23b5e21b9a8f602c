"""The result of a run, in a few lines for a terminal."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eegloom.core.errors import EegloomError
from eegloom.evaluation import wording
from eegloom.evaluation.wording import METRICS, SYSTEMS, figure

_BRIEF = ("equal_error_rate", "top1", "balanced_accuracy", "kappa")
_NEXT = """\
Next:
  outputs/report.html    the whole result, as one page
  eegloom ui             runs and model versions in MLflow
  eegloom embed FILE --model outputs/model --out vectors
  eegloom init STUDY --data FOLDER    a study of other recordings"""


def format_summary(metrics_folder: Path) -> str:
    test, audit = (read_json(metrics_folder / f"{s}.json") for s in ("validate", "audit_codebook"))
    errors, shown = audit["sample_error"], [name for name in _BRIEF if name in test["model"]]
    rows = {s: [figure(m, test[s][m]) for m in shown] for s in SYSTEMS if s in test}
    lines = [
        f"{wording.setting(test)}:",
        *_table([METRICS[name] for name in shown], rows),
        wording.verdict(test)[1].replace(". ", ".\n"),
        f"Codebook: {audit['used_codes']} of {audit['codes']} codes used, "
        f"perplexity {audit['perplexity']:.0f}, amplitude error {errors['tokenizer']:.3f} "
        f"(k-means: {errors['kmeans']:.3f}).",
    ]
    return "\n".join([*lines, *wording.caveats(test), "", _NEXT])


def format_folds_summary(result: Mapping[str, Any]) -> str:
    mean, folds = result["mean"], result["folds"]
    metric, tests = wording.headline(mean), [*folds, mean]
    rows = {s: [figure(metric, test[s][metric]) for test in tests] for s in SYSTEMS if s in mean}
    for system, row in rows.items():
        row.append(figure(metric, result["margins"][system]))
    lines = [
        f"{wording.setting(mean)}. {METRICS[metric]}:",
        *_table([*(f"Fold {number}" for number in range(len(folds))), "Mean", "± (95%)"], rows),
    ]
    return "\n".join([*lines, wording.verdict(mean)[1], *wording.caveats(mean)])


def read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise EegloomError(
            f"There is no {path.resolve()}. Run this in a study's top folder, after `dvc repro` "
            "or `dvc pull`."
        )
    return dict(json.loads(path.read_text(encoding="utf-8")))


def _table(header: Sequence[str], rows: Mapping[str, Sequence[str]]) -> list[str]:
    lines = {"": header} | {SYSTEMS[system]: cells for system, cells in rows.items()}
    return [
        f"  {name:20}"
        + "".join(c.rjust(max(len(h), 6) + 3) for c, h in zip(cells, header, strict=True))
        for name, cells in lines.items()
    ]
