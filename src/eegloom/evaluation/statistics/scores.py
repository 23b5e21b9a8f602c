"""From the systems' answers to the metrics of validate.json and the details of validation.json."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.findings import Rows
from eegloom.evaluation.results import (
    ControlScore,
    Details,
    Estimates,
    Scorecard,
    Scores,
    WithoutSuspects,
)
from eegloom.evaluation.statistics.chance import compare_with_chance
from eegloom.evaluation.statistics.estimates import (
    estimate_by_group,
    estimate_difference,
    estimate_metrics,
)
from eegloom.evaluation.statistics.matching import match_windows
from eegloom.evaluation.statistics.units import find_units
from eegloom.evaluation.systems.names import (
    COVARIATE_PREFIX,
    OUR_SYSTEMS,
    WITHOUT_SOURCES,
    title_systems,
)
from eegloom.metrics import METRICS
from eegloom.recordings.listing.manifest import Row, column_names
from eegloom.targets.commands.counts import CommandCounts
from eegloom.targets.outcome import Outcome, Predicted

_SUSPECT_SHARE = 0.5  # A control is suspect if it has over this much of the model's lead.


@dataclass(frozen=True)
class Outcomes:
    """What each system and each control answered for the same test windows."""

    systems: Mapping[str, Outcome]
    controls: Mapping[str, Outcome]
    headline: str
    label_is_personal: bool
    """Whether each person has one label."""
    removed: Sequence[str] = ()
    """The controls whose sources the system `WITHOUT_SOURCES` did without."""
    columns: Sequence[str] = ()
    """The columns of recordings.csv that the windows have, beside subject and recording."""
    folds: Array | None = None
    """In a cross-validation, the fold that tested each window."""
    commands: Mapping[str, CommandCounts] = field(default_factory=dict)

    @property
    def model(self) -> Outcome:
        return self.systems["model"]

    @property
    def baselines(self) -> dict[str, Outcome]:
        return {name: outcome for name, outcome in self.systems.items() if name not in OUR_SYSTEMS}

    def with_refit(self, removed: Sequence[str], outcome: Outcome) -> Self:
        systems = {**self.systems, WITHOUT_SOURCES: outcome}
        return replace(
            self, systems={n: systems[n] for n in title_systems(systems)}, removed=removed
        )


def estimate_details(answers: Outcomes, resamples: int, groups: tuple[str, ...]) -> Details:
    """Return every metric with its interval, overall and for the values of the `groups` columns."""
    model, entries = answers.model, answers.model.details()
    differences = {
        name: estimate_difference(model, outcome, answers.headline, resamples)
        for name, outcome in answers.baselines.items()
    }
    if answers.controls:
        entries["controls"] = _estimate_each(answers.controls, resamples)
    if answers.commands:
        entries["commands"] = _estimate_each(answers.commands, resamples)
        entries["accuracy_by_time"] = answers.commands["model"].accuracy_by_time
    if answers.label_is_personal:
        pooled = {name: outcome.pool_by_person() for name, outcome in answers.systems.items()}
        if by_person := _estimate_each({n: o for n, o in pooled.items() if o}, resamples):
            entries["by_person"] = by_person
    return Details(
        resampled=find_units(model.windows).name,
        systems=_estimate_each(answers.systems, resamples),
        model_minus={name: estimate for name, estimate in differences.items() if estimate},
        groups={column: estimate_by_group(model, column, resamples) for column in groups},
        **entries,
    )


def fill_scorecard(
    answers: Outcomes,
    details: Details,
    facts: Mapping[str, Any],
    resamples: int,
    inflation: float = 1,
) -> Scorecard:
    """Add to the `facts` of a test its metrics, the leads that may be chance, and the verdict.

    `inflation` is that of `compare_with_chance`.
    """
    model, headline, findings = answers.model, answers.headline, dict(facts)
    test = compare_with_chance(model, headline, inflation)
    clear = {name for name, change in details.model_minus.items() if change.excludes_zero}
    at_chance = test.at_chance
    if controls := judge_controls(answers, inflation):
        findings["controls"] = controls
    for name in controls:
        if name.startswith(COVARIATE_PREFIX):
            matched = _match(model, answers, [name])
            after = estimate_metrics(matched, resamples) if len(matched.windows) else {}
            controls[name] = controls[name].updated(model_after=after.get(headline))
    if suspects := list_suspects(controls):
        findings["without_suspects"] = rest = _test_without(suspects, answers, resamples, inflation)
        at_chance = rest.at_chance if at_chance is False else at_chance
    fitted = {**answers.baselines, **answers.controls}
    if guessing := [n for n, o in fitted.items() if n != "training_mean" and not o.answered.any()]:
        findings["guessing"] = guessing
    if details.by_person:
        findings["by_person"] = _without_intervals(details.by_person)
    if details.commands:
        findings["commands"] = _without_intervals(details.commands)
    if detection := model.details().get("detection"):
        findings["detection"] = detection
    return Scorecard(
        systems=_without_intervals(details.systems),
        headline=headline,
        chance_level=np.nan_to_num(model.measure_chance(np.ones(len(model.windows)))[headline]),
        at_chance=at_chance,
        chance_test=test,
        within_chance={n: test.at_chance is None or n not in clear for n in answers.baselines},
        unanswered_windows=int((~model.answered).sum()),
        **findings,
    )


def judge_controls(answers: Outcomes, inflation: float = 1) -> dict[str, ControlScore]:
    """Score each control, and say whether it is suspect."""
    headline, weights = answers.headline, np.ones(len(answers.model.windows))
    chance = answers.model.measure_chance(weights)[headline]
    sign = 1 if METRICS[headline].higher_is_better else -1

    def score(outcome: Outcome) -> float:
        return float(np.nan_to_num(outcome.metrics[headline], nan=chance))

    lead, controls = max(0, sign * (score(answers.model) - chance)), {}
    for name, outcome in answers.controls.items():
        is_suspect: bool | None = False
        if sign * (score(outcome) - chance) > _SUSPECT_SHARE * lead:
            at_chance = compare_with_chance(outcome, headline, inflation).at_chance
            is_suspect = None if at_chance is None else not at_chance
        controls[name] = ControlScore(score=score(outcome), is_suspect=is_suspect)
    return controls


def list_suspects(controls: Mapping[str, ControlScore]) -> list[str]:
    return [name for name, control in controls.items() if control.is_suspect]


def _test_without(
    suspects: Sequence[str], answers: Outcomes, resamples: int, inflation: float
) -> WithoutSuspects:
    """Take the refit without the removable sources, and match its windows on the other suspects."""
    outcome = answers.systems.get(WITHOUT_SOURCES, answers.model)
    if matched := [name for name in suspects if name not in answers.removed]:
        outcome = _match(outcome, answers, matched)
    result = WithoutSuspects(
        removed=list(answers.removed), matched=matched, windows=len(outcome.windows)
    )
    if not result.windows:
        return result
    return result.updated(
        score=estimate_metrics(outcome, resamples).get(answers.headline),
        chance_test=compare_with_chance(outcome, answers.headline, inflation),
    )


def _match(outcome: Outcome, answers: Outcomes, controls: Sequence[str]) -> Outcome:
    return outcome.subset(match_windows([cast(Predicted, answers.controls[n]) for n in controls]))


def list_columns(rows: Iterable[Row]) -> list[str]:
    """Return the `Outcomes.columns` of these recordings."""
    return sorted(column_names(rows) - {"subject", "recording"})


def list_predictions(outcome: Outcome) -> Rows:
    """Return the rows of predictions.csv."""
    windows, columns = outcome.windows, {}
    for name in ("subject", "recording"):
        labels, numbers = windows.numbered(name)
        columns[name] = labels.astype(object)[numbers]  # Windows share the string objects.
    columns |= {"start_s": windows.table["start_s"], "clean": windows.clean}
    return Rows(columns | {"answered": outcome.answered} | outcome.answers())


def _estimate_each(
    outcomes: Mapping[str, Outcome | CommandCounts], resamples: int
) -> dict[str, Estimates]:
    return {name: estimate_metrics(outcome, resamples) for name, outcome in outcomes.items()}


def _without_intervals(systems: Mapping[str, Estimates]) -> dict[str, Scores]:
    return {
        system: {name: estimate.value for name, estimate in estimates.items()}
        for system, estimates in systems.items()
    }
