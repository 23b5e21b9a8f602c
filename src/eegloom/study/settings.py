"""The settings of a whole pipeline, as params.yaml holds them."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from eegloom.audit.settings import AuditSettings
from eegloom.core.errors import EegloomError, bulleted, suggestion
from eegloom.core.section import Section
from eegloom.corpus.settings import DataSettings, PreprocessSettings, SplitSettings
from eegloom.embedder.settings import EmbedderSettings
from eegloom.tokenizer.settings import TokenizerSettings
from eegloom.tracking.settings import TrackingSettings
from eegloom.training.settings import RuntimeSettings


class Settings(Section):
    seed: int = Field(0, ge=0, lt=2**32)
    """Of the weights' start and the order of training. The split does not depend on it."""
    data: DataSettings = DataSettings()
    preprocess: PreprocessSettings = PreprocessSettings()
    split: SplitSettings = SplitSettings()
    tokenizer: TokenizerSettings = TokenizerSettings()
    audit: AuditSettings = AuditSettings()
    embedder: EmbedderSettings = EmbedderSettings()
    runtime: RuntimeSettings = RuntimeSettings()
    tracking: TrackingSettings = TrackingSettings()


def checked(values: Mapping[str, Any], source: str) -> Settings:
    """Validate `values`, or name every mistake in one message."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(map(_describe, error.errors()))
        raise EegloomError(bulleted(f"{source} has mistakes:", problems)) from None


def _describe(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"])) or "The file"
    if error["type"] == "extra_forbidden":
        *parents, name = map(str, error["loc"])
        return f"{key} is not a setting. {suggestion(name, _section_at(parents).model_fields)}"
    if error["type"] == "value_error":
        return f"{key}: {error['msg'].removeprefix('Value error, ')}."
    if error["type"] == "model_type":
        return f"{key} is {error['input']!r}, but it should hold settings, as `name: value` lines."
    return f"{key} is {error['input']!r}, but {error['msg'].replace('Input', 'it', 1)}."


def _section_at(path: list[str]) -> type[Section]:
    """Follow the names in `path`, passing over the keys of tables and the positions of lists."""
    section: type[Section] = Settings
    for name in path:
        if field := section.model_fields.get(name):
            kinds = (field.annotation, *get_args(field.annotation))
            inner = (k for k in kinds if isinstance(k, type) and issubclass(k, Section))
            section = next(inner, section)
    return section
