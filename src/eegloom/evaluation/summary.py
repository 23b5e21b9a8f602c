"""The result of a run, in a few lines for a terminal."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eegloom.core.errors import EegloomError

_NAMES = {
    "equal_error_rate": "Equal error rate",
    "top1": "Top-1 accuracy",
    "balanced_accuracy": "Balanced accuracy",
}
_NEXT = """\
Next:
  dvc metrics show    every stage's figures
  dvc plots show      curves and pictures, as a web page
  eegloom ui          runs and model versions in MLflow
  eegloom embed FILE --model outputs/model --out vectors
  eegloom init STUDY --data FOLDER    a study of other recordings"""


def summary(metrics_folder: Path) -> str:
    test, audit = (_read(metrics_folder / f"{s}.json") for s in ("validate", "audit_codebook"))
    model, baseline = test["model"], test["baseline"]
    errors = audit["sample_error"]
    kind = "SIMULATED " * test["simulated"] + ("person" if test["people"] == 1 else "people")
    lines = [
        f"Telling '{test['label']}' apart, held out by {test['held_out']} "
        f"({test['windows']} test windows of {test['people']} {kind}):",
        f"  {'':20}{'eegloom':>8}{'baseline':>10}  (whitened log spectra)",
        *(f"  {_NAMES[name]:20}{model[name]:8.1%}{baseline[name]:10.1%}" for name in model),
        f"Codebook: {audit['used_codes']} of {audit['codes']} codes used, "
        f"perplexity {audit['perplexity']:.0f}, amplitude error {errors['tokenizer']:.3f} "
        f"(k-means: {errors['kmeans']:.3f}).",
    ]
    if _baseline_wins(model, baseline):
        lines.append("The baseline wins: this model is no better than plain spectra.")
    if halved := test.get("people_with_one_recording"):
        lines.append(f"{halved} people were enrolled and probed in one recording, which flatters.")
    if seen := test["people_seen_in_pretraining"]:
        lines.append(
            f"Warning: the tokenizer was pretrained on {seen} of the test people, which flatters."
        )
    if test["simulated"]:
        lines.append("The recordings are simulated, so these figures say nothing about real EEG.")
    return "\n".join([*lines, "", _NEXT])


def _baseline_wins(model: Mapping[str, float], baseline: Mapping[str, float]) -> bool:
    if "equal_error_rate" in model:
        return baseline["equal_error_rate"] < model["equal_error_rate"]
    return baseline["balanced_accuracy"] > model["balanced_accuracy"]


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise EegloomError(
            f"{path} does not exist yet. Run `dvc repro` or `dvc pull` in the study."
        )
    return dict(json.loads(path.read_text(encoding="utf-8")))
