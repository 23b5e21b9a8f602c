"""A test, person by person: the rows of people.csv, and sensitivity and specificity."""

from typing import Any

import numpy as np
from scipy.stats import binomtest

from eegloom.core.arrays import Array, positions_by_number
from eegloom.core.digest import hash_text
from eegloom.evaluation.results import Diagnosis, Estimate, UnitScore
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.scores import Outcomes
from eegloom.evaluation.statistics.units import find_units
from eegloom.targets.classes.classification import Classification
from eegloom.targets.outcome import Outcome

PEOPLE_FILE = "people.csv"

_NEGATIVE_NAMES = {"control", "controls", "healthy", "hc", "normal", "negative", "no", "0"}


def list_people(answers: Outcomes) -> list[dict[str, Any]]:
    """Return each person's scores, their one answer if they have one label, and their columns."""
    windows, rows = answers.model.windows, []
    names, numbers = windows.numbered("subject")
    pooled = answers.model.pool_by_person() if answers.label_is_personal else None
    answered = {"answered": pooled.answered} | pooled.answers() if pooled else {}
    if isinstance(pooled, Classification):
        answered["probability"] = pooled.probabilities.max(1)
    for number, positions in enumerate(positions_by_number(numbers)):
        row: dict[str, Any] = {"subject": str(names[number]), "windows": len(positions)}
        for system, outcome in answers.systems.items():
            row[system] = _score(outcome.subset(positions), answers.headline)
        row |= {column: values[[number]].tolist()[0] for column, values in answered.items()}
        if answers.folds is not None:
            row["fold"] = " ".join(map(str, np.unique(answers.folds[positions])))
        person = windows.subset(positions)
        for column in answers.columns:
            if len(values := person.numbered(column)[0]) == 1:
                row[f"{column} (column)" if column in row else column] = str(values[0])
        rows.append(row)
    return rows


def score_units(answers: Outcomes) -> dict[str, UnitScore]:
    """Return the model's score in each independent unit that has one, by the unit's name."""
    model, units, scores = answers.model, find_units(answers.model.windows), {}
    names, has_one_class = model.windows.labels(units.column), model.count_cases(units.numbers)
    for rows in units.positions:
        unit = model.subset(rows)
        if (score := _score(unit, answers.headline)) is not None:
            labels = np.unique(unit.answers()["true"]).tolist()
            scores[str(min(names[rows]))] = UnitScore(
                score=score,
                stratum=str(labels[0]) if has_one_class else "",
                labels_hash=hash_text(str(labels), 12),
            )
    return scores


def diagnose(answers: Outcomes, settings: EvaluationSettings) -> Diagnosis | None:
    """Score one answer for each person, if a class is positive. No answer counts as a wrong one."""
    people = answers.model.pool_by_person() if answers.label_is_personal else None
    if not isinstance(people, Classification):
        return None
    classes = people.classes.tolist()
    others = [name for name in classes if name.lower() not in _NEGATIVE_NAMES]
    positive = settings.positive_class or (
        others[0] if len(classes) == 2 and len(others) == 1 else ""
    )
    is_positive = people.classes[people.true] == positive
    if is_positive.all() or not is_positive.any():
        return None
    is_called = people.probabilities[:, classes.index(positive)] > settings.positive_above
    is_right = people.answered & (is_called == is_positive)
    return Diagnosis(
        positive_class=positive,
        threshold=settings.positive_above,
        positives=int(is_positive.sum()),
        negatives=int((~is_positive).sum()),
        sensitivity=_estimate_share(is_right[is_positive]),
        specificity=_estimate_share(is_right[~is_positive]),
    )


def _estimate_share(is_right: Array) -> Estimate:
    """The interval is Clopper and Pearson's."""
    low, high = binomtest(int(is_right.sum()), len(is_right)).proportion_ci()
    return Estimate(value=is_right.mean(), low=low, high=high)


def _score(outcome: Outcome, metric: str) -> float | None:
    score = outcome.metrics[metric]
    return float(score) if np.isfinite(score) else None
