"""The settings of a whole pipeline, as params.yaml holds them."""

from pydantic import Field

from eegloom.audit.settings import AuditSettings
from eegloom.core.section import Section
from eegloom.corpus.settings import DataSettings, PreprocessSettings, SplitSettings
from eegloom.embedder.settings import EmbedderSettings
from eegloom.evaluation.settings import EvaluationSettings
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
    evaluation: EvaluationSettings = EvaluationSettings()
    runtime: RuntimeSettings = RuntimeSettings()
    tracking: TrackingSettings = TrackingSettings()
