"""From finished folds to a folder of results, with the analyses that were asked for."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from eegloom.core.console import progress, warnings_only
from eegloom.core.storage import write_json
from eegloom.embedder.network import Embedder
from eegloom.evaluation.analyses.analysed_fold import AnalysedFold
from eegloom.evaluation.analyses.over_time import (
    ScoredGroup,
    combine_over_time,
    decode_over_time,
    draw_over_time,
)
from eegloom.evaluation.analyses.permutations import SolvedFold, draw_permutations, permute_labels
from eegloom.evaluation.combine_folds import RESULT_FILE, combine_folds
from eegloom.evaluation.explain.averages import draw_class_averages
from eegloom.evaluation.report.page import Page
from eegloom.evaluation.report.paper import write_paper
from eegloom.evaluation.results import CrossValidation, Scorecard, read_json
from eegloom.orchestration.crossvalidation.fold import Folds
from eegloom.study.params_writer import format_params
from eegloom.study.settings import Settings


def publish_folds(
    folds: Folds,
    settings: Settings,
    out: Path,
    origin: Mapping[str, str],
    permutations: int = 0,
    *,
    over_time: bool = False,
) -> CrossValidation:
    """Write the result, its report and its folder for a paper. Analyses already in `out` stay."""
    result, findings = combine_folds(
        folds.outputs, folds.held_out, settings.evaluation, folds.refit
    )
    earlier = read_json(out / RESULT_FILE) if (out / RESULT_FILE).exists() else {}
    analyses = {name: earlier.get(name) for name in ("permutation_test", "over_time")}
    if permutations == (analyses["permutation_test"] or {}).get("permutations"):
        permutations = 0
    over_time &= not analyses["over_time"]
    if permutations or over_time:
        analyses |= _analyse(folds, result.pooled, settings.seed, permutations, over_time=over_time)
    extras = {"origin": dict(origin), "tuned": list(settings.tuning.replaced), **analyses}
    result = CrossValidation.model_validate(result.to_json() | extras)

    first = next(iter(folds.by_folder))
    embedder = Embedder.load(first / "outputs/model/embedder", trust_code=True)
    figures = dict(findings.figures)
    if embedder.config.target.trains_on_labels:
        training = embedder.selector.for_training(folds.reopen(first).train)
        figures |= draw_class_averages(
            embedder.config, training, settings.evaluation.average_channels
        )
        folds.clean_up(first)
    if result.permutation_test:
        figures["permutations.png"] = draw_permutations(result.permutation_test)
    if result.over_time:
        figures["over_time.png"] = draw_over_time(result.over_time)
    findings = replace(findings, figures=figures)
    title, text = f"{settings.tracking.name}: {out.name}", format_params(settings)
    Page(title, result.pooled, result.intervals, origin, text, result).publish(out, findings)
    write_paper(out, findings, embedder.config, result.pooled, settings.evaluation, result)
    write_json(out / RESULT_FILE, {"simulated": result.pooled.simulated} | result.to_json())
    return result


def _analyse(
    folds: Folds, test: Scorecard, seed: int, permutations: int, *, over_time: bool
) -> dict[str, Any]:
    solved, groups, count = [], list[ScoredGroup](), len(folds.by_folder)
    with progress("Analysing the folds", count) as advance:
        for folder in folds.by_folder:
            splits = folds.reopen(folder, tuned=False)  # Tuning has read the labels.
            with warnings_only():
                fold = AnalysedFold.prepare(splits, test.label, test.target, count)
            if permutations:
                solved.append(SolvedFold.solve(fold))
            if over_time:
                groups += decode_over_time(fold, folds.held_out)
            folds.clean_up(folder)
            advance()
    analyses = (
        {"over_time": combine_over_time(groups, folds.held_out).to_json()} if over_time else {}
    )
    if permutations:
        analyses["permutation_test"] = permute_labels(solved, permutations, seed).to_json()
    return analyses
