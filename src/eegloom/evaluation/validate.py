"""The validate stage: the one look at the test people."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eegloom.core.console import log
from eegloom.core.findings import Findings
from eegloom.corpus.provenance import data_provenance, find_recordings
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting import ReadoutData, window_selector
from eegloom.evaluation.estimates import (
    estimate_by_group,
    estimate_difference,
    estimate_metrics,
    is_at_chance,
    resampling_unit,
)
from eegloom.evaluation.figures import draw_map
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.systems import list_systems, score_system
from eegloom.evaluation.wording import OUR_SYSTEMS, SYSTEMS
from eegloom.model import Model
from eegloom.targets.base import belongs_to_person
from eegloom.targets.outcome import Outcome
from eegloom.training.curves import check_columns


def validate(
    model: Model, training: Corpus, validation: Corpus, test: Corpus, settings: EvaluationSettings
) -> Findings:
    """Score the model and its baselines on all test windows, noisy ones too, and fit on none."""
    target, selector = model.embedder.config.target, window_selector(model.embedder)
    selector.warn_of_missing_channels(test)
    test = selector.scorable(test)
    check_columns(settings.groups, test.columns(), "evaluation.groups")
    log.info("Scoring the model and its baselines on %d test windows.", len(test))

    data = ReadoutData(target, model.channels, *selector.for_readout(training, validation))
    outcomes, figures = {}, {}
    for name, system in list_systems(model.embedder, data, training, settings):
        outcomes[name], vectors = score_system(system, data, test)
        if name == "model":
            is_value = system.decision.regressor is not None
            figures["map.png"] = draw_map(vectors, target.label, is_value=is_value)
    ours, headline = outcomes["model"], target.headline
    figures["test.png"] = ours.draw_errors({SYSTEMS[name]: outcomes[name] for name in outcomes})
    figures["scores.png"] = ours.draw_scores()

    details = _estimate_all(outcomes, headline, settings)
    if all(belongs_to_person(windows, target.label) for windows in (data.training, test)):
        details |= _estimate_by_person(outcomes, settings)
    metrics = _summarise(details) | _describe_test(model, test)
    metrics["headline"] = headline
    metrics["chance_level"] = ours.measure_chance(np.ones(len(ours.windows)))[headline]
    metrics["at_chance"] = is_at_chance(ours, headline, settings.resamples)
    return Findings(
        model.provenance | data_provenance(test),
        metrics,
        documents={"validation.json": details},
        tables={"predictions.csv": _list_predictions(ours)},
        figures=figures,
    )


def _estimate_all(
    outcomes: Mapping[str, Outcome], headline: str, settings: EvaluationSettings
) -> dict[str, Any]:
    """Return the content of validation.json, where every metric has its interval."""
    ours, resamples = outcomes["model"], settings.resamples
    details = {
        "resampled": resampling_unit(ours.windows),
        "systems": {name: estimate_metrics(outcomes[name], resamples) for name in outcomes},
        "model_minus": {
            name: estimate_difference(ours, outcome, headline, resamples)
            for name, outcome in outcomes.items()
            if name not in OUR_SYSTEMS
        },
        "groups": {
            column: estimate_by_group(ours, column, resamples) for column in settings.groups
        },
    } | ours.details()
    if calibrated := ours.calibrate(settings.calibration_trials):
        before, after = calibrated
        metric = "balanced_accuracy"  # Recentring keeps a person's ranking, and so their AUROC.
        details["calibration"] = {
            "trials": settings.calibration_trials,
            "before": estimate_metrics(before, resamples)[metric],
            "after": estimate_metrics(after, resamples)[metric],
            "gain": estimate_difference(after, before, metric, resamples),
        }
    return details


def _estimate_by_person(
    outcomes: Mapping[str, Outcome], settings: EvaluationSettings
) -> dict[str, Any]:
    """Score each system's one answer for each person, if its target has such a thing."""
    estimates = {
        name: estimate_metrics(pooled, settings.resamples)
        for name, outcome in outcomes.items()
        if (pooled := outcome.pool_by_person())
    }
    return {"by_person": estimates} if estimates else {}


def _summarise(details: Mapping[str, Any]) -> dict[str, Any]:
    """Return each system's plain metrics, and which differences from the model may be chance."""

    def without_intervals(systems: Mapping[str, Any]) -> dict[str, Any]:
        return {
            system: {name: estimate["value"] for name, estimate in estimates.items()}
            for system, estimates in systems.items()
        }

    metrics = without_intervals(details["systems"])
    if "by_person" in details:
        metrics["by_person"] = without_intervals(details["by_person"])
    metrics["within_chance"] = {
        system: difference.get("low", 0) <= 0 <= difference.get("high", 0)
        for system, difference in details["model_minus"].items()
    }
    return metrics


def _describe_test(model: Model, test: Corpus) -> dict[str, Any]:
    """Return what a reader must know of the test to judge its metrics."""
    embedder = model.embedder
    seen_before = find_recordings(test, embedder.config.provenance.developed_on)
    facts = {
        "label": embedder.config.label,
        "target": embedder.config.target_kind,
        "held_out": test.held_out,
        "people": len(set(test.labels("subject"))),
        "windows": len(test),
        "clean_windows": int(test.clean.sum()),
        "threshold": embedder.decision.threshold,
        "people_seen_in_pretraining": len({test.entries[n].row.person for n in seen_before}),
    } | embedder.config.target.describe(test)
    if embedder.int8:
        facts["onnx_bytes"] = {"float": len(embedder.onnx), "int8": len(embedder.int8.onnx)}
    return facts


def _list_predictions(outcome: Outcome) -> list[dict[str, Any]]:
    windows = outcome.windows
    columns = {
        "subject": windows.labels("subject"),
        "recording": windows.labels("recording"),
        "start_s": windows.table["start_s"],
        "clean": windows.clean,
    } | outcome.answers()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
