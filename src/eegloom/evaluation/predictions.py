"""A model's answers for new recordings, in a few lines for a terminal, and by person."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eegloom.core.errors import EegloomError, format_count, format_list
from eegloom.core.storage import unescape_formula, write_csv
from eegloom.evaluation.report.wording import describe_unanswered
from eegloom.model import Predictions
from eegloom.recordings.listing.manifest import Row
from eegloom.targets.decision import Answers, Rule


def describe_answers(answers: Predictions, rule: Rule) -> str:
    """Say what was predicted, and score any labels."""
    given, windows = answers.predicted[answers.answered], len(answers.predicted)
    sentences = [
        f"{format_count(windows, 'window')}: {rule.summarise(given)}.",
        *describe_unanswered(windows - len(given), windows),
        *_describe_commands(answers),
        describe_score([answers], rule),
    ]
    return " ".join(sentences).strip()


def _describe_commands(answers: Predictions) -> list[str]:
    if answers.commands is None:
        return []
    given = answers.commands[answers.commands != ""].tolist()
    return [f"{format_count(len(given), 'command')}{': ' * bool(given)}{format_list(given)}."]


def describe_score(results: Sequence[Predictions], rule: Rule) -> str:
    """Score the labelled windows of one model's results together. Without any, return ""."""
    joined = {
        name: np.concatenate([getattr(result, name) for result in results])
        for name in ("labels", "answered", "predicted", "probabilities")
        if getattr(results[0], name) is not None
    }
    labels, answered, predicted = joined["labels"], joined["answered"], joined["predicted"]
    answers = Answers(answered, predicted, rule.class_names, joined.get("probabilities"))
    return rule.describe_score(labels, answers)


def write_people(path: Path, recordings: Sequence[tuple[Row, Predictions]]) -> None:
    """Write one answer for each person, and keep the rows of other people that `path` has."""
    rows = {}
    if path.exists():
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            for row in csv.DictReader(file):
                if not {"subject", "answered", "predicted"} <= row.keys():
                    raise EegloomError(f"{path} holds something else. Name another --out.")
                cells = {name: unescape_formula(cell) for name, cell in row.items()}
                rows[cells["subject"]] = cells
    by_person = defaultdict(list)
    for recording, answers in recordings:
        by_person[recording.label("subject")].append((recording, answers))
    for person, of_person in by_person.items():
        shared = dict(set.intersection(*({*row.labels.items()} for row, _ in of_person)))
        answer = {"subject": person, **_pool_answers([answers for _, answers in of_person])}
        rows[person] = answer | {
            name: shared[name] for name in sorted(shared.keys() - answer.keys())
        }
    write_csv(path, list(rows.values()))


def _pool_answers(results: Sequence[Predictions]) -> dict[str, Any]:
    answered = np.concatenate([result.answered for result in results])
    labels = {label for result in results for label in result.labels.tolist()}
    row: dict[str, Any] = {
        "windows": len(answered),
        "simulated": any(result.simulated for result in results),
        "answered": bool(answered.any()),
        "true": labels.pop() if len(labels) == 1 else "",
        "predicted": "",
    }
    if classes := results[0].classes:
        means = np.vstack([np.asarray(result.probabilities) for result in results]).mean(0)
        row |= {f"p_{name}": mean for name, mean in zip(classes, means, strict=True)}
        row |= {"predicted": classes[means.argmax()] * row["answered"], "probability": means.max()}
    elif answered.any():
        row["predicted"] = np.concatenate([result.predicted for result in results])[answered].mean()
    return row
