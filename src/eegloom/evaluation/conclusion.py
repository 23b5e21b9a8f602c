"""From the answers of any test to its results. A study, its folds and a new cohort end alike."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from eegloom.core.findings import Table
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.evaluation.results import Details, Scorecard
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.people import PEOPLE_FILE, diagnose, list_people
from eegloom.evaluation.statistics.scores import (
    Outcomes,
    estimate_details,
    fill_scorecard,
    list_predictions,
)
from eegloom.evaluation.systems.command_rules import draw_commands
from eegloom.evaluation.systems.names import title_systems


class Conclusion(NamedTuple):
    test: Scorecard
    details: Details
    tables: dict[str, Table]
    """By file name."""


def describe_windows_tested(embedder: Embedder, windows: Corpus) -> dict[str, Any]:
    """Return the facts of a `Scorecard` that any test of an embedder has."""
    config = embedder.config
    return {
        "label": config.label,
        "target": config.target_kind,
        "held_out": windows.held_out,
        "people": len(windows.distinct("subject")),
        "windows": len(windows),
        "clean_windows": int(windows.clean.sum()),
        "threshold": embedder.decision.threshold,
    } | config.target.describe(windows)


def conclude(
    answers: Outcomes, settings: EvaluationSettings, facts: Mapping[str, Any], inflation: float = 1
) -> Conclusion:
    """`facts` are those of a `Scorecard`, and `inflation` is that of `compare_with_chance`."""
    covariates = settings.choose_covariates(answers.columns, facts["label"])
    groups = tuple(dict.fromkeys([*settings.groups, *covariates]))
    details = estimate_details(answers, settings.resamples, groups)
    if diagnosis := diagnose(answers, settings):
        facts = {**facts, "diagnosis": diagnosis}
    people = list_people(answers)
    shown = ("subject", "true", "predicted", "probability")
    if answers.label_is_personal and people[0].keys() >= set(shown):
        details = details.updated(diagnoses=[{key: row[key] for key in shown} for row in people])
    test = fill_scorecard(answers, details, facts, settings.resamples, inflation)
    tables = {"predictions.csv": list_predictions(answers.model), PEOPLE_FILE: people}
    return Conclusion(test, details, tables)


def draw_answers(answers: Outcomes) -> dict[str, Figure]:
    by_title = {
        title: answers.systems[key] for key, title in title_systems(answers.systems).items()
    }
    model = answers.model
    figures = {"test.png": model.draw_errors(by_title), "scores.png": model.draw_scores()}
    return figures | ({"commands.png": draw_commands(answers.commands)} if answers.commands else {})
