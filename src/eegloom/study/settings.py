"""The settings of a whole pipeline, as params.yaml holds them."""

from typing import Any, Self

from pydantic import Field, model_validator

from eegloom.audit.settings import AuditSettings
from eegloom.core.errors import suggest_spelling
from eegloom.core.section import Section
from eegloom.corpus.settings import DataSettings, SplitSettings
from eegloom.corpus.splitting.label import Label
from eegloom.embedder.settings import EmbedderSettings
from eegloom.encoder.settings import EncoderSettings
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.study.tuning_settings import TuningSettings
from eegloom.tokenizer.settings import TokenizerSettings
from eegloom.tracking.settings import TrackingSettings
from eegloom.training.settings import RuntimeSettings

# The settings that people change most. They come first in their section, in this order.
COMMON_SETTINGS = (
    "data.path",
    "preprocess.channels",
    "preprocess.high_pass_hz",
    "preprocess.low_pass_hz",
    "preprocess.window_s",
    "preprocess.events",
    "preprocess.event_offset_s",
    "split.by",
    "tokenizer.steps",
    "tokenizer.from",
    "encoder.steps",
    "encoder.from",
    "embedder.label",
    "embedder.steps",
    "runtime.device",
)


class Settings(Section):
    seed: int = Field(0, ge=0, lt=2**32)
    """The seed fixes the initial weights and the order of batches. It does not affect the split."""
    data: DataSettings = DataSettings()
    preprocess: PreprocessSettings = PreprocessSettings()
    split: SplitSettings = SplitSettings()
    tokenizer: TokenizerSettings = TokenizerSettings()
    audit: AuditSettings = AuditSettings()
    encoder: EncoderSettings = EncoderSettings()
    embedder: EmbedderSettings = EmbedderSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    tuning: TuningSettings = TuningSettings()
    runtime: RuntimeSettings = RuntimeSettings()
    tracking: TrackingSettings = TrackingSettings()

    @property
    def label(self) -> Label:
        """What the embedder learns, as the split needs to know it."""
        return Label(self.embedder.label, self.embedder.target)

    def is_idle(self, stage: str) -> bool:
        """Return whether a stage is one of pretraining that takes no step, and so needs no GPU."""
        section = {"pretrain_tokenizer": "tokenizer", "pretrain_encoder": "encoder"}.get(stage)
        return bool(section and not getattr(self, section).is_trained)

    @model_validator(mode="before")
    @classmethod
    def _slide_over_events(cls, values: Any) -> Any:
        """A target of events implies sliding windows, and a class for the time between events."""
        match values:
            case {"embedder": {"target": "events"}} if isinstance(
                values.get("preprocess", {}), dict
            ):
                given = values.get("preprocess", {})
                background = given.get("background") or "background"
                implied = {"event_windows": "sliding", "background": background}
                return {**values, "preprocess": {**given, **implied}}
        return values

    @model_validator(mode="after")
    def _check_commands(self) -> Self:
        idle, preprocess = self.embedder.commands.idle, self.preprocess
        if idle and preprocess.trial_s:
            raise ValueError(
                "embedder.commands.idle is for a stream without cues, and preprocess.trial_s for "
                "cued trials. Choose one"
            )
        classes = {*preprocess.events.values(), preprocess.background or ""} - {""}
        if idle and preprocess.events and not preprocess.datasets and idle not in classes:
            advice = suggest_spelling(idle, classes).rstrip(".")
            raise ValueError(f"embedder.commands.idle is '{idle}', which is no class. {advice}")
        return self
