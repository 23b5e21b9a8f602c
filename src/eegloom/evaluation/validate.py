"""The validate stage, which is the only one that reads the test split."""

from itertools import chain
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eegloom.core.console import log
from eegloom.core.errors import check_columns
from eegloom.core.findings import Findings
from eegloom.corpus.provenance import data_provenance, find_recordings
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.fitting.selection import WindowSelector, with_label
from eegloom.embedder.network import Embedder
from eegloom.evaluation.conclusion import conclude, describe_windows_tested
from eegloom.evaluation.explain.explanations import explain
from eegloom.evaluation.new_files import select_test, with_context
from eegloom.evaluation.results import DataUse
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.nights import with_nights
from eegloom.evaluation.statistics.pooling import ANSWERS_FILE, pack_answers
from eegloom.evaluation.statistics.scores import (
    Outcomes,
    judge_controls,
    list_columns,
    list_suspects,
)
from eegloom.evaluation.systems.baselines import fit_systems
from eegloom.evaluation.systems.command_rules import score_commands
from eegloom.evaluation.systems.controls import fit_controls
from eegloom.evaluation.systems.names import title_systems
from eegloom.evaluation.systems.rivals import Recipe, train_rivals
from eegloom.evaluation.systems.scoring import score_system
from eegloom.evaluation.systems.without_sources import list_removable, score_without
from eegloom.model import Model
from eegloom.targets.base import belongs_to


def validate(
    model: Model,
    training: Corpus,
    validation: Corpus,
    test: Corpus,
    settings: EvaluationSettings,
    *,
    is_fold: bool = False,
    with_untrained: bool = True,
    recipe: Recipe | None = None,
) -> Findings:
    """Score the model and its baselines on all test windows, including noisy ones.

    Nothing is fitted on the test windows. With `is_fold`, nothing is explained or drawn, and the
    windows may all have one label. The twin and `settings.rivals` are trained only given `recipe`.
    """
    embedder, target = model.embedder, model.embedder.config.target
    labelled = with_label(test, target.label)
    test = select_test(embedder, test, fewest_labels=1 if is_fold else 2)
    selected, (windows, is_scored) = test, with_context(embedder, test)
    test = windows.subset(is_scored)
    check_columns("evaluation.groups", settings.groups, test.at_most(1).columns())
    log.info("Scoring the model and its baselines on %d test windows.", len(test))

    data, outcomes = ReadoutData.select(embedder.selector, training, validation), {}
    for name, system in chain(
        fit_systems(embedder, data, with_untrained=with_untrained),
        train_rivals(embedder, training, validation, recipe, settings),
    ):
        log.info("Scoring: %s.", title_systems([name])[name])
        outcome, vectors = score_system(system, target, windows, data.full_sample or data.training)
        outcomes[name] = outcome if is_scored.all() else outcome.subset(is_scored)
        if name == "model":
            model_vectors = vectors if is_scored.all() else vectors.subset(is_scored)
    cleaned = embedder.selector.as_trunks_read(test)
    columns = list_columns(entry.row for entry in test.entries)
    controls = fit_controls(data, settings.choose_covariates(columns, target.label))
    answers = Outcomes(
        systems={name: outcomes[name] for name in title_systems(outcomes)},
        controls={name: score_system(control, target, cleaned)[0] for name, control in controls},
        commands=score_commands(embedder, model_vectors),
        columns=columns,
        headline=target.headline,
        label_is_personal=all(
            belongs_to(c, target.label, "subject") for c in (data.training, test)
        ),
    )
    suspects = [] if is_fold else list_suspects(judge_controls(answers))
    if sources := list_removable(embedder.config, suspects):
        refitted = score_without(sources, embedder, training, validation, selected)
        answers = answers.with_refit(sources, refitted)
    people = _name_people(embedder, labelled, test)
    facts = _describe_test(embedder, labelled, test) | {key: len(people[key]) for key in people}
    facts |= target.measure_speed(test, answers.model.metrics)
    scorecard, details, tables = conclude(answers, settings, facts)
    details = details.updated(
        data=_count_used(embedder.selector, training, validation, labelled, test),
        trunk_weights=dict(zip(embedder.trunks, embedder.readout.shares.tolist(), strict=True)),
        **people,
    )
    figures: dict[str, Figure] = {}
    if not is_fold:
        details, figures = explain(embedder, data, model_vectors, answers, details, settings)
    findings = Findings(
        model.provenance | data_provenance(test),
        scorecard.to_json(),
        documents={"validation.json": details.to_json()},
        tables=tables,
        arrays={ANSWERS_FILE: pack_answers(answers)},
        figures=figures,
    )
    return findings if is_fold else with_nights(findings, answers.model)


def _count_used(
    selector: WindowSelector, training: Corpus, validation: Corpus, test: Corpus, scored: Corpus
) -> list[DataUse]:
    rows = []
    validated = selector.for_readout(training, validation)[1]
    for split, labelled, used in (
        ("train", with_label(training, selector.label), selector.for_training(training)),
        ("validation", with_label(validation, selector.label), validated),
        ("test", test, scored),
    ):
        for dataset, windows in labelled.by_dataset().items():
            row = DataUse(
                dataset=dataset,
                split=split,
                people=len(windows.distinct("subject")),
                recordings=len(windows.distinct("recording")),
                hours=windows.hours,
                labelled=len(windows),
                clean=int(windows.clean.sum()),
                used=len(used.by_dataset().get(dataset, [])),
            )
            rows.append(row)
    return rows


def _name_people(embedder: Embedder, labelled: Corpus, test: Corpus) -> dict[str, list[str]]:
    seen_before = find_recordings(test, embedder.config.provenance.developed_on)
    seen = {test.entries[n].row.label("subject") for n in seen_before}
    left_out = np.setdiff1d(labelled.distinct("subject"), test.distinct("subject"))
    return {"people_seen_in_pretraining": sorted(seen), "people_left_out": left_out.tolist()}


def _describe_test(embedder: Embedder, labelled: Corpus, test: Corpus) -> dict[str, Any]:
    """Return what a reader must know of the test to judge its metrics."""
    facts = describe_windows_tested(embedder, test)
    recordings, scored = (len(windows.distinct("recording")) for windows in (labelled, test))
    facts["recordings_left_out"] = recordings - scored
    if embedder.config.trunks.encoder:
        facts["uses_encoder"] = True
    if embedder.int8:
        facts["onnx_bytes"] = {"float": len(embedder.onnx), "int8": len(embedder.int8.onnx)}
    return facts
