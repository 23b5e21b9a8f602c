"""Testing a finished model on another cohort. Nothing is fitted, so there are no baselines."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from eegloom.core.errors import EegloomError, bullet_list, check_columns, format_list
from eegloom.core.findings import Findings
from eegloom.corpus.in_memory import describe_windows
from eegloom.corpus.provenance import data_provenance, find_namesakes
from eegloom.corpus.store import EVENT
from eegloom.embedder.fitting.selection import with_label
from eegloom.evaluation.conclusion import (
    Conclusion,
    conclude,
    describe_windows_tested,
    draw_answers,
)
from eegloom.evaluation.explain.figures import draw_map
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.nights import with_nights
from eegloom.evaluation.statistics.scores import Outcomes, list_columns
from eegloom.evaluation.systems.scoring import score_vectors
from eegloom.model import Embeddings, Model
from eegloom.model.inputs import InputFile, was_developed_on
from eegloom.preprocessing.trials.events import find_trial_events, list_marked_events
from eegloom.recordings.events.codes import LabelledEvent
from eegloom.recordings.listing.manifest import Row, column_names
from eegloom.recordings.listing.spellings import find_respelt_subjects
from eegloom.recordings.read import read_recording
from eegloom.targets.base import WindowVectors, belongs_to


def check_cohort(
    model: Model, files: Sequence[InputFile], settings: EvaluationSettings, *, are_others: bool
) -> tuple[list[Row], int]:
    """Return each file's row, and how many people the model may have been trained on.

    With `are_others`, people who have the code of one in training are other people.
    """
    rows = [file.row for file in files if file.row]
    if len(rows) < len(files):
        raise EegloomError("Nothing says whose these are. Give a recordings.csv or --pattern.")
    if respelt := find_respelt_subjects(rows):
        heading = "Spell each person in one way, and give different people different codes:"
        raise EegloomError(bullet_list(heading, (" and ".join(names) for names in respelt)))
    namesakes = [] if are_others else find_namesakes(rows, model.provenance.developed_on)
    if namesakes and model.embedder.config.label_is_personal:
        raise EegloomError(
            f"The model was trained on people with the codes {format_list(namesakes, 5)}, whom it "
            "would only have to recognise. Exclude them in recordings.csv or, if these are other "
            "people, pass --other-people."
        )
    columns = {EVENT, *column_names(rows)}
    check_columns("The model", [model.embedder.config.label], columns)
    check_columns("evaluation.groups", settings.groups, columns)
    check_columns("evaluation.covariates", settings.covariates or (), columns)
    settings.check_positive_class(model.decision.rule.class_names)
    return rows, len(namesakes)


def refuse_seen_files(files: Sequence[InputFile], model_for: Callable[[InputFile], Model]) -> None:
    if seen := [str(file.path) for file in files if was_developed_on(model_for(file), file)]:
        raise EegloomError(
            f"The model was trained or calibrated on {format_list(seen, 5)}, so a score would be "
            "optimistic. Test it on other people, or exclude those in recordings.csv."
        )


def read_marked_events(model: Model, file: InputFile) -> tuple[LabelledEvent, ...]:
    """Return the events that a detector should find in a file. Other models have none."""
    if (settings := model.config.preprocess).event_windows != "sliding":
        return ()
    recording = read_recording(file.path, settings, file.events_file)
    events = find_trial_events(recording.event_sources, recording.segments, settings)
    return list_marked_events(events, settings)


def evaluate_cohort(
    model: Model,
    rows: Sequence[Row],
    results: Sequence[Embeddings],
    settings: EvaluationSettings,
    marked: Sequence[tuple[LabelledEvent, ...]],
    namesakes: int,
) -> tuple[Conclusion, Findings]:
    """Score what `model.embed` returned for each row's recording, which has `marked` events."""
    config, target = model.embedder.config, model.embedder.config.target
    windows = describe_windows(
        Path("the cohort"), model.config.preprocess, list(zip(rows, results, strict=True)), marked
    )
    vectors = np.concatenate([result.embeddings * result.answered[:, None] for result in results])
    labelled = with_label(windows, config.label)
    if len(labelled.distinct(config.label)) < 2 and config.target_kind != "events":
        raise EegloomError(f"The cohort has fewer than 2 values of '{config.label}' to tell apart.")
    scored = WindowVectors(labelled, vectors[labelled.table["offset"]])
    classes = model.decision.rule.class_names
    if classes and (unknown := set(labelled.distinct(config.label)) - set(classes)):
        raise EegloomError(
            f"The cohort has the classes {format_list(sorted(unknown))}, but the model knows "
            f"{format_list(classes)}. Spell them alike, or exclude those recordings."
        )
    if not scored.vectors.any():
        raise EegloomError(
            f"The model answers none of the {len(labelled)} windows, so there is nothing to score. "
            "See with `eegloom inspect` whether the recordings hold EEG, in the right unit."
        )
    if not target.trains_on_labels:
        scored = WindowVectors(replace(labelled, held_out=config.label), scored.vectors)
    answers = Outcomes(
        systems={"model": score_vectors(scored, target, model.decision)},
        controls={},
        headline=target.headline,
        label_is_personal=belongs_to(labelled, config.label, "subject"),
        columns=list_columns(rows),
    )
    facts = describe_windows_tested(model.embedder, scored.windows)
    facts |= {"held_out": "cohort", "simulated": labelled.simulated, "namesakes": namesakes}
    conclusion = conclude(answers, settings, facts)
    findings = Findings(
        data_provenance(labelled),
        documents={
            "evaluate.json": conclusion.test.to_json(),
            "validation.json": conclusion.details.to_json(),
        },
        tables=conclusion.tables,
        figures=draw_answers(answers) | {"map.png": draw_map(scored, target)},
    )
    return conclusion, with_nights(findings, answers.model)
