"""The embedder: several views of a window, each whitened, then fused.

A few dozen people are too few to learn from raw samples, so every view pools amplitude or
correlation over time. The views stay wide, and the loss has a head of its own, since a metric
loss discards directions that its few people do not need but new people do.
"""

import shutil
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from eegloom import metrics
from eegloom.core.arrays import Array, Network
from eegloom.core.provenance import Provenance
from eegloom.core.storage import Stored, check_checksums, write_checksums
from eegloom.corpus.store import Corpus
from eegloom.embedder import onnx
from eegloom.embedder.fusion import Seen, new_fusion
from eegloom.embedder.probe import Decision
from eegloom.embedder.scoring import Embedded, Protocol
from eegloom.embedder.selection import for_training, labelled
from eegloom.embedder.settings import EmbedderShape
from eegloom.embedder.trunks import OwnTrunks, build_views, required
from eegloom.nn.distributed import all_reduce_sum
from eegloom.tokenizer.config import TokenizerConfig
from eegloom.training.hardware import device_of
from eegloom.training.ranks import rank_batches
from eegloom.training.weights import load_weights, save_weights


class EmbedderConfig(Stored):
    FORMAT: ClassVar[str] = "embedder"

    shape: EmbedderShape
    own_trunks: tuple[str, ...] = ()
    """The names of a Python user's trunks, whose code is not stored."""
    channels: tuple[str, ...]
    spelt: tuple[str, ...]
    """The channels as most training files spell them, which LaBraM's encoder tells apart."""
    label: str
    classes: int
    """How many the vector has scores for. A model of people has 0."""
    enrol_by: str
    whitening_windows: int
    validation_windows: int
    windows_per_person: int | None
    provenance: Provenance
    tokenizer: TokenizerConfig


class Trunks(nn.ModuleDict):
    """The part that is trained: the views, by name."""

    def __init__(self, config: EmbedderConfig, own: OwnTrunks) -> None:
        super().__init__(build_views(config.shape, config.spelt, config.tokenizer, own))
        self.channels, samples = config.channels, config.tokenizer.preprocess.window_samples
        with torch.no_grad():
            example = torch.zeros(2, len(self.channels), samples)
            self.widths = {name: view(example).shape[1] for name, view in self.eval().items()}
        self.train()
        self.learned = [name for name, view in self.items() if list(view.parameters())]

    @torch.no_grad()
    def see(self, corpus: Corpus, earlier: Seen | None = None) -> Seen:
        """Views with no weights cannot change, so they are taken from an `earlier` look."""
        names = self.learned if earlier else list(self)
        views = {name: torch.zeros(len(corpus), self.widths[name]) for name in names}
        for windows, batch in rank_batches(corpus, self.channels):
            signals = batch.to(device_of(self))
            for name in names:
                views[name][windows] = self[name](signals).cpu()
        views = (earlier.views if earlier else {}) | {
            n: all_reduce_sum(v) for n, v in views.items()
        }
        return Seen(corpus, views, {name: getattr(view, "rows", 1) for name, view in self.items()})


@dataclass(frozen=True)
class Int8:
    """The quantized twin. Its vectors do not compare with the float model's."""

    onnx: bytes = field(repr=False)
    decision: Decision

    @cached_property
    def vectors(self) -> Network:
        return onnx.Runtime(self.onnx)


class Embedder(nn.Module):
    covariance: Tensor
    """Of the channels in training, from which missing and flat ones are filled in."""
    decision: Decision

    def __init__(self, config: EmbedderConfig, own_trunks: OwnTrunks | None = None) -> None:
        super().__init__()
        self.config, self.protocol = config, Protocol(config.label, config.enrol_by)
        self.own_trunks = required(config.own_trunks, own_trunks or {})
        self.trunks = Trunks(config, self.own_trunks)
        self.fusion = new_fusion(self.trunks.widths, config.classes)
        self.register_buffer("covariance", torch.eye(len(config.channels)))
        self.int8: Int8 | None = None

    def forward(self, signals: Tensor) -> Tensor:
        """(window, channel, sample), in the order of `config.channels`, to unit vectors."""
        views = {name: view(signals) for name, view in self.trunks.items()}
        return cast(Tensor, self.fusion(views))

    @torch.no_grad()
    def vectors(self, signals: Array) -> Array:
        return self.forward(torch.from_numpy(signals).to(device_of(self))).cpu().numpy()

    @cached_property
    def onnx(self) -> bytes:
        """Exporting takes seconds, so a model stores this only beside an int8 one."""
        samples = self.config.tokenizer.preprocess.window_samples
        return onnx.export_onnx(self, len(self.config.channels), samples, "embeddings")

    def windows_of(self, corpus: Corpus) -> Corpus:
        """Those that it can be scored on."""
        return self._repairing(labelled(corpus, self.config.label, self.config.channels))

    def training_windows(self, training: Corpus) -> Corpus:
        config = self.config
        own = for_training(training, config.label, config.channels, config.windows_per_person)
        return self._repairing(own)

    def fitting_windows(self, training: Corpus, validation: Corpus) -> tuple[Corpus, Corpus]:
        """The samples that fit the whitening, and that weigh the views."""
        own = self.training_windows(training)
        return (
            own.at_most(self.config.whitening_windows, keeping=own.labels(self.config.label)),
            self.windows_of(validation).at_most(self.config.validation_windows),
        )

    def decide(self, training: Embedded, validation: Embedded) -> None:
        trials = self.protocol.trials(validation, training)
        # With no genuine trial there is no curve, and nothing better than chance is known.
        error_rate = np.nan_to_num(metrics.equal_error_rate(metrics.error_curve(trials)), nan=0.5)
        probe = None if self.protocol.of_people else self.protocol.probe(training)
        self.decision = Decision(metrics.equal_error_threshold(trials), float(error_rate), probe)

    def save(self, folder: Path) -> None:
        simulated = self.config.provenance.simulated
        self.config.save(folder)
        save_weights(self, folder)
        self.decision.save(folder, simulated=simulated)
        onnx.remove(folder)  # Those of a model that was saved here before.
        shutil.rmtree(folder / "int8", ignore_errors=True)
        if self.int8:
            onnx.save(self.onnx, folder)
            onnx.save(self.int8.onnx, folder / "int8")
            self.int8.decision.save(folder / "int8", simulated=simulated)
        write_checksums(folder)

    @classmethod
    def load(cls, folder: Path, own_trunks: OwnTrunks | None = None) -> Self:
        embedder = cls(EmbedderConfig.load(folder), own_trunks)
        check_checksums(folder)
        load_weights(embedder, folder)
        embedder.decision = Decision.load(folder)
        if (folder / "int8").exists():
            embedder.onnx = onnx.load(folder)
            embedder.int8 = Int8(onnx.load(folder / "int8"), Decision.load(folder / "int8"))
        return embedder.eval()

    def _repairing(self, corpus: Corpus) -> Corpus:
        return replace(corpus, covariance=self.covariance.cpu().numpy())
