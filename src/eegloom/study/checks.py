"""Mistakes in the settings of later stages, found before hours of training lead up to them."""

from collections.abc import Collection, Iterable

from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.corpus.store import EVENT
from eegloom.embedder.settings import PARTS, EmbedderSettings
from eegloom.recordings.manifest import Row, column_names
from eegloom.study.settings import Settings

_OBJECTIVE = {"losses", "miner", "miner_arguments"}


def check_later_stages(rows: Iterable[Row], settings: Settings) -> None:
    embedder, columns = settings.embedder, {EVENT, *column_names(rows)}
    _check_columns("embedder.label", [embedder.label], columns)
    if embedder.label == "subject":
        _check_columns("embedder.enrol_by", [embedder.enrol_by], columns)
    for name, groups in (
        ("tokenizer.validation_groups", settings.tokenizer.validation_groups),
        ("embedder.validation_groups", embedder.validation_groups),
        ("evaluation.groups", settings.evaluation.groups),
    ):
        _check_columns(name, groups, {*columns, "start_s"})
    for name in embedder.parts.keys() - PARTS:
        raise EegloomError(
            f"embedder.parts names '{name}', which the model lacks. {suggest_spelling(name, PARTS)}"
        )
    if embedder.model_dump(include=_OBJECTIVE) != EmbedderSettings().model_dump(include=_OBJECTIVE):
        from eegloom.embedder.objective import Objective  # It takes seconds to import.

        Objective(embedder, classes=100, width=128)


def _check_columns(setting: str, wanted: Iterable[str], columns: Collection[str]) -> None:
    for name in wanted:
        if name not in columns:
            raise EegloomError(
                f"{setting} names '{name}', but no recording has a value in such a column. "
                f"{suggest_spelling(name, columns)}"
            )
