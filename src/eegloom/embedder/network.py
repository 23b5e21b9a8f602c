"""The embedder: several views of a window, each whitened, then fused.

A few dozen people are too few to learn from raw samples, so every view pools amplitude or
correlation over time. The vector stays wide, and the loss has a head of its own, since a metric
loss discards directions that its few people do not need but new people do.
"""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from eegloom.core.storage import Stored
from eegloom.corpus.store import Corpus
from eegloom.embedder.fusion import Fusion, Seen
from eegloom.embedder.selection import labelled
from eegloom.embedder.settings import EmbedderShape
from eegloom.embedder.trunks import build_views
from eegloom.tokenizer.config import TokenizerConfig
from eegloom.training.hardware import device_of
from eegloom.training.ranks import own_batches, summed
from eegloom.training.weights import load_weights, save_weights


class EmbedderConfig(Stored):
    FORMAT: ClassVar[str] = "embedder"

    shape: EmbedderShape
    channels: tuple[str, ...]
    spelt: tuple[str, ...]
    """The channels as most training files spell them, which LaBraM's encoder tells apart."""
    label: str
    tokenizer: TokenizerConfig


class Trunks(nn.ModuleDict):
    """The part that is trained: the views, by name."""

    def __init__(self, config: EmbedderConfig) -> None:
        views = build_views(config.shape, config.spelt, config.tokenizer)
        super().__init__(views)
        self.channels = config.channels
        self.widths = {name: view.outputs for name, view in views.items()}

    @torch.no_grad()
    def see(self, corpus: Corpus) -> Seen:
        views = {name: torch.zeros(len(corpus), width) for name, width in self.widths.items()}
        for windows, batch in own_batches(corpus, self.channels):
            signals = batch.to(device_of(self))
            for name, view in self.items():
                views[name][windows] = view(signals).cpu()
        return Seen(corpus, {name: summed(view) for name, view in views.items()})


class Embedder(nn.Module):
    covariance: Tensor
    """Of the channels in training, from which missing and flat ones are filled in."""

    def __init__(self, config: EmbedderConfig) -> None:
        super().__init__()
        self.config = config
        self.trunks = Trunks(config)
        self.fusion = Fusion(self.trunks.widths)
        self.register_buffer("covariance", torch.eye(len(config.channels)))

    def forward(self, signals: Tensor) -> Tensor:
        """(window, channel, sample), in the order of `config.channels`, to unit vectors."""
        return self.fusion.forward({name: view(signals) for name, view in self.trunks.items()})

    @torch.no_grad()
    def vectors(self, corpus: Corpus) -> Tensor:
        """Every window's vector, on the CPU."""
        vectors = torch.empty(len(corpus), sum(self.trunks.widths.values()))
        for rows, batch in zip(
            vectors.split(64), corpus.batches(self.config.channels, 64), strict=False
        ):
            rows.copy_(self(torch.from_numpy(batch).to(device_of(self))))
        return vectors

    def windows_of(self, corpus: Corpus, split: str) -> Corpus:
        """Those that it can be trained or scored on."""
        own = labelled(corpus, self.config.label, self.config.channels, split)
        return replace(own, covariance=self.covariance.cpu().numpy())

    def save(self, folder: Path) -> None:
        self.config.save(folder)
        save_weights(self, folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        embedder = cls(EmbedderConfig.load(folder))
        load_weights(embedder, folder)
        return embedder.eval()
