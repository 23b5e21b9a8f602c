"""The gpu preset's models, trained as their stages train them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from eegloom.corpus.store import Corpus
from eegloom.embedder.train import train_embedder
from eegloom.encoder.pretrain import new_encoder, pretrain_encoder
from eegloom.study.params import override_settings
from eegloom.study.settings import Settings
from eegloom.tokenizer.pretrain import pretrain_tokenizer
from eegloom.tokenizer.start import new_tokenizer
from eegloom.training.loop import Job
from eegloom.training.settings import TrainingSettings
from eegloom.training.task import Hook, State

_OF_TRIALS_AND_EVENTS = ["waveform", "evoked", "narrow_band", "time_course"]
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "tokenizer": ("tokenizer", {}),
    "encoder": ("encoder", {}),
    "embedder of people": ("embedder", {}),
    "embedder of classes": (
        "embedder",
        {"embedder.label": "state", "embedder.trunks": ["auto", *_OF_TRIALS_AND_EVENTS]},
    ),
}
"""Each one's section of the settings, and its changes to the preset, whose effort is best."""


@dataclass(frozen=True)
class Training:
    """One model, with its settings and its windows."""

    section: str
    settings: Settings
    training: Corpus
    validation: Corpus

    @property
    def own_settings(self) -> TrainingSettings:
        own: TrainingSettings = getattr(self.settings, self.section)
        return own

    def change(self, runtime: Mapping[str, Any], **own: Any) -> Self:
        changes = {f"runtime.{name}": value for name, value in runtime.items()}
        changes |= {f"{self.section}.{name}": value for name, value in own.items()}
        return replace(self, settings=override_settings(self.settings, changes))

    def run(self, folder: Path, *hooks: Hook) -> State:
        """Train it. The networks that it builds on have random weights, which cost the same."""
        settings, corpora = self.settings, (self.training, self.validation)
        job = Job(folder, settings.seed, settings.runtime, hooks)
        if self.section == "tokenizer":
            return pretrain_tokenizer(*corpora, settings.tokenizer, job)[1]
        torch.manual_seed(0)
        tokenizer = new_tokenizer(self.training, settings.tokenizer).eval()
        if self.section == "encoder":
            return pretrain_encoder(*corpora, tokenizer, settings.encoder, job)[1]
        encoder = new_encoder(self.training, settings.encoder)
        return train_embedder(*corpora, tokenizer, settings.embedder, job, encoder=encoder)[1]
