"""The result of a run, in a few lines for a terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from eegloom.evaluation.report.verdict import (
    advise_on_size,
    describe_guessing,
    describe_pretraining,
    give_verdict,
    list_caveats,
    rank_baselines,
)
from eegloom.evaluation.report.wording import (
    describe_analyses,
    describe_audit,
    describe_commands,
    describe_detection,
    describe_diagnosis,
    describe_speed,
    describe_test,
    describe_unanswered,
)
from eegloom.evaluation.results import CrossValidation, Scorecard, read_json
from eegloom.evaluation.systems.names import title_systems
from eegloom.metrics import METRICS

_OTHER_METRICS = (
    "top1",
    "balanced_accuracy",
    "kappa",
    "r2",
    "sensitivity",
    "precision",
    "false_alarms_per_hour",
)
_MAX_FOLD_COLUMNS = 5
_MAX_PEOPLE_SHOWN = 40
_NEXT = """\
Next:
  outputs/report.html    the whole result, as one page
  eegloom ui             runs and model versions in MLflow
  eegloom {command} FILE --model outputs/model --out results
  eegloom init STUDY --data FOLDER    a study of other recordings"""


def format_summary(metrics_folder: Path) -> str:
    """Summarise the run whose stages wrote their metrics into `metrics_folder`."""
    test = Scorecard.read(metrics_folder / "validate.json")
    audit = read_json(metrics_folder / "audit_codebook.json")
    errors = audit["sample_error"]
    lines = [
        *_lead_with_folds(test.pooled),
        format_results(test),
        _format_verdict(test),
        *advise_on_size(test),
        *_list_remarks(test),
        *describe_speed(test),
        f"Codebook: {audit['used_codes']} of {audit['codes']} codes used, "
        f"perplexity {audit['perplexity']:.0f}, amplitude error {errors['tokenizer']:.3f} "
        f"(k-means: {errors['kmeans']:.3f}).",
        *describe_audit(audit),
    ]
    return "\n".join([*lines, *list_caveats(test), "", _NEXT.format(command=test.kind.command)])


def _lead_with_folds(pooled: Scorecard | None) -> list[str]:
    if not pooled:
        return []
    return ["Cross-validated:", format_test(pooled), "", "The saved model, on its own test split:"]


def format_test(test: Scorecard) -> str:
    return "\n".join(
        [format_results(test), _format_verdict(test), *_list_remarks(test), *list_caveats(test)]
    )


def format_results(test: Scorecard) -> str:
    """Say what was tested, and tabulate each system's main metrics."""
    others = [name for name in _OTHER_METRICS if name in test.systems["model"]]
    shown = dict.fromkeys([test.headline, *others])
    rows = {
        title: [_format_values(name, [test.systems[system].get(name)])[0] for name in shown]
        for system, title in title_systems(test.systems).items()
    }
    table = _format_table([METRICS[name].title for name in shown], rows)
    return "\n".join([f"{describe_test(test)}:", *table])


def format_folds_summary(result: CrossValidation) -> str:
    test, folds, metric = result.pooled, result.folds, result.pooled.headline
    shown = folds if len(folds) <= _MAX_FOLD_COLUMNS else []
    rows = {}
    for system, title in title_systems(test.systems).items():
        values = [fold.systems.get(system, {}).get(metric) for fold in [*shown, test]]
        rows[title] = _format_values(metric, [*values, result.margins[system]])
    header = [*(f"Fold {number}" for number in range(len(shown))), "Pooled", "± (95%)"]
    rivals = [name for name in rank_baselines(test) if name != "untrained"]
    lines = [
        *_format_people(result.people, metric, rivals[:2]),
        f"{describe_test(test)}, in {len(folds)} folds. {METRICS[metric].title}:",
        *_format_table(header, rows),
        _format_verdict(test),
        *_list_remarks(test),
        *describe_analyses(result),
        *list_caveats(test),
    ]
    if (unit := result.intervals.resampled) != "people":
        lines.append(f"The margins are over one person's {unit}, and hold for that person only.")
    return "\n".join(lines)


def _format_verdict(test: Scorecard) -> str:
    return give_verdict(test).text.replace(". ", ".\n")


def _format_people(
    people: Sequence[Mapping[str, Any]], metric: str, rivals: Sequence[str]
) -> list[str]:
    """Tabulate each person's scores, with their mean and standard deviation over people."""
    if len(people) < 2:
        return []
    systems = [system for system in ("model", *rivals) if system in people[0]]
    rows = {
        row["subject"]: [str(row["windows"]), *_format_values(metric, [row[s] for s in systems])]
        for row in people[:_MAX_PEOPLE_SHOWN]
    }
    if len(people) > _MAX_PEOPLE_SHOWN:
        rows["More in people.csv"] = []
    columns = [[row[system] for row in people if row[system] is not None] for system in systems]
    for title, statistic in (("Mean of people", fmean), ("Standard deviation", stdev)):
        values = [statistic(column) if len(column) > 1 else None for column in columns]
        rows[title] = ["", *_format_values(metric, values)]
    header = ["Windows", *(title_systems(systems)[system] for system in systems)]
    return [f"{METRICS[metric].title} by person:", *_format_table(header, rows), ""]


def _format_values(metric: str, values: Sequence[float | None]) -> list[str]:
    return ["-" if value is None else METRICS[metric].format(value) for value in values]


def _list_remarks(test: Scorecard) -> list[str]:
    lines = describe_pretraining(test) + describe_guessing(test)
    if test.by_person:
        value = test.metric.format(test.by_person["model"][test.headline])
        lines.append(f"With one answer for each person, the model's {test.metric.name} is {value}.")
    return (
        lines
        + describe_diagnosis(test)
        + describe_detection(test)
        + describe_commands(test)
        + describe_unanswered(test.unanswered_windows, test.windows, of_events=bool(test.detection))
    )


def _format_table(header: Sequence[str], rows: Mapping[str, Sequence[str]]) -> list[str]:
    widths = [max(len(title), 6) + 3 for title in header]
    name_width = max(20, *map(len, rows))
    return [
        f"  {name:{name_width}}" + "".join(map(str.rjust, cells, widths))
        for name, cells in {"": header, **rows}.items()
    ]
