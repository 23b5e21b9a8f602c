"""One result from the folds of a cross-validation: all their test windows, scored as one test."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from eegloom.core.errors import EegloomError
from eegloom.core.findings import Findings
from eegloom.core.provenance import Provenance
from eegloom.evaluation.conclusion import conclude, draw_answers
from eegloom.evaluation.results import CrossValidation, Details, Scorecard, Scores
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.chance import FOLDS_INFLATION
from eegloom.evaluation.statistics.nights import with_nights
from eegloom.evaluation.statistics.people import PEOPLE_FILE, score_units
from eegloom.evaluation.statistics.pooling import pool_answers
from eegloom.evaluation.statistics.scores import judge_controls, list_suspects
from eegloom.evaluation.systems.names import WITHOUT_SOURCES
from eegloom.targets.outcome import FoldAnswers

RESULT_FILE = "crossvalidation.json"

_SUMMED = (
    "windows",
    "clean_windows",
    "recordings_left_out",
    # These two are counted only where people are held out, so that each is in one fold.
    "people_with_one_session",
    "people_with_one_recording",
)
_TRUE_IF_ANY = ("simulated", "sessions_may_be_shared", "uses_encoder")


Refit = Callable[[list[str]], tuple[list[str], FoldAnswers]]
"""Maps suspect controls to those that could be removed, and each fold's answers without them."""


def combine_folds(
    outputs: Sequence[Path], held_out: str, settings: EvaluationSettings, refit: Refit | None = None
) -> tuple[CrossValidation, Findings]:
    """Combine the folds that wrote to the folders `outputs`. The findings lack the result."""
    folds = [Scorecard.read(folder / "metrics/validate.json") for folder in outputs]
    if len({fold.target for fold in folds}) > 1:
        raise EegloomError(
            f"The folds take '{folds[0].label}' as different kinds of target. Set "
            "embedder.target to classes or to value."
        )
    answers = pool_answers([folder / "plots/validate" for folder in outputs], folds[0], held_out)
    if refit and (suspects := list_suspects(judge_controls(answers, FOLDS_INFLATION))):
        removed, by_fold = refit(suspects)
        if removed:
            outcome = folds[0].kind.pool(answers.model.windows, by_fold, WITHOUT_SOURCES)
            answers = answers.with_refit(removed, outcome)
    fitted = [Details.read(folder / "plots/validate/validation.json") for folder in outputs]
    scored = answers.model.windows.numbered("subject")[0].tolist()
    people = _combine_people(fitted, scored)
    facts = _combine_facts(folds) | {"held_out": held_out, "people": len(scored)}
    facts |= {key: len(names) for key, names in people.items()}
    pooled, details, tables = conclude(answers, settings, facts, FOLDS_INFLATION)
    trunks = dict.fromkeys(name for fold in fitted for name in fold.trunk_weights)
    weights = {name: fmean(fold.trunk_weights.get(name, 0) for fold in fitted) for name in trunks}
    details = details.updated(trunk_weights=weights, **people)
    mean = pooled.updated(
        systems=_average([fold.systems for fold in folds]),
        chance_level=fmean(fold.chance_level or 0 for fold in folds),
    )
    if pooled.by_person:
        mean = mean.updated(by_person=_average([fold.by_person for fold in folds]))
    result = CrossValidation(
        folds=folds,
        mean=mean,
        pooled=pooled,
        margins={name: row[pooled.headline].margin for name, row in details.systems.items()},
        intervals=details,
        people=list(map(dict, tables[PEOPLE_FILE])),
        units=score_units(answers),
    )
    provenance = Provenance(simulated=pooled.simulated)
    findings = Findings(provenance, tables=tables, figures=draw_answers(answers))
    return result, with_nights(findings, answers.model)


def _combine_facts(folds: Sequence[Scorecard]) -> dict[str, Any]:
    facts: dict[str, Any] = {"label": folds[0].label, "target": folds[0].target}
    for names, combine in ((_SUMMED, sum), (_TRUE_IF_ANY, any)):
        for name in names:
            if any(name in fold.model_fields_set for fold in folds):
                facts[name] = combine([getattr(fold, name) for fold in folds])
    return facts


def _combine_people(folds: Sequence[Details], scored: Sequence[str]) -> dict[str, list[str]]:
    """Where sessions or recordings are held out, one person is in the test of several folds."""
    seen = {name for fold in folds for name in fold.people_seen_in_pretraining}
    left_out = {name for fold in folds for name in fold.people_left_out}.difference(scored)
    return {"people_seen_in_pretraining": sorted(seen), "people_left_out": sorted(left_out)}


def _average(folds: Sequence[dict[str, Scores]]) -> dict[str, Scores]:
    """Average the metrics that every fold has, of the systems that every fold has."""
    return {
        system: {
            metric: fmean(fold[system][metric] for fold in folds)
            for metric in folds[0][system]
            if all(metric in fold[system] for fold in folds)
        }
        for system in folds[0]
        if all(system in fold for fold in folds)
    }
