"""Metric learning as a task for the training loop, in float and with int8 in view."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.augment import augmented
from eegloom.embedder.fusion import Fusion, Seen, new_fusion
from eegloom.embedder.int8 import fake_int8, observing
from eegloom.embedder.network import Embedder
from eegloom.embedder.objective import Head, Objective
from eegloom.embedder.sampling import BalancedBatches, Sampler, hardest, kept_ranks
from eegloom.embedder.scoring import Embedded
from eegloom.embedder.settings import PARTS, EmbedderSettings
from eegloom.embedder.trunks import Encoded
from eegloom.nn.distributed import all_gather
from eegloom.training.ranks import rank_slice
from eegloom.training.task import Batch, Metrics, State, Task

_CALIBRATION_WINDOWS = 256


class MetricLearning(Task):
    """The loss sees only views with weights. The fixed ones would solve its task for them."""

    def __init__(
        self,
        embedder: Embedder,
        training: Corpus,
        validation: Corpus,
        settings: EmbedderSettings,
        seed: int,
        loss: nn.Module | None = None,
        sampler: type[Sampler] | None = None,
    ) -> None:
        super().__init__()
        self.trunks, self.protocol = embedder.trunks, embedder.protocol
        self.classes = embedder.config.classes
        self.settings, self.seed, self.progress = settings, seed, 0.0
        self.corpus = embedder.training_windows(training)
        self.reference, self.validation = embedder.fitting_windows(training, validation)
        self.batches = (sampler or BalancedBatches)(self.corpus, settings, seed)
        self.batches_per_pass = -(-len(self.corpus) // settings.batch_size)
        self.seen: Sequence[Seen | None] = None, None
        widths = {name: self.trunks.widths[name] for name in self.trunks.learned}
        self.head = Head(widths)
        labels = len(set(self.corpus.labels(settings.label)))
        self.objective = Objective(settings, labels, sum(widths.values()), loss)

    def batch(self, index: int) -> Batch:
        settings, (windows, labels) = self.settings, self.batches.draw(index)
        slide = np.random.default_rng([self.seed, index, 1]).random(len(windows))
        # With a pool, any of its windows may become this process's share.
        own = rank_slice(len(windows)) if settings.hard_pool == 1 else slice(None)
        signals = self.corpus.read(windows[own], self.trunks.channels, slide[own])
        seeds = [[self.seed, index, 2, place] for place in range(len(windows))[own]]
        signals = augmented(signals, labels[own], seeds, settings.augment, self.corpus.settings)
        batch = {"signals": signals, "labels": labels}
        if settings.hard_pool > 1:
            batch["kept"] = kept_ranks(labels, settings.batch_size)
        return {name: torch.from_numpy(values) for name, values in batch.items()}

    def before_step(self, state: State) -> None:
        self.progress = state.progress

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        signals, labels = batch["signals"], batch["labels"]
        if "kept" in batch:
            with torch.no_grad(), _evaluating(self.trunks):
                chosen = hardest(self._vectors(signals[rank_slice(len(signals))]), labels)
            chosen = chosen[batch["kept"]]
            signals, labels = signals[chosen[rank_slice(len(chosen))]], labels[chosen]
        return self.objective.forward(self._learning(signals), labels, self.progress)

    def fused(self) -> tuple[Fusion, Embedded, Embedded]:
        """A fusion for the present weights, and the vectors of training and validation."""
        self.seen = seen = list(map(self.trunks.see, (self.reference, self.validation), self.seen))
        fusion = self._fusion(*seen)
        with torch.no_grad():
            training, validation = (Embedded(s.corpus, fusion(s.views).numpy()) for s in seen)
        return fusion, training, validation

    def validate(self) -> tuple[Metrics, Tensor]:
        fusion, training, validation = self.fused()
        figures, losses = self.protocol.judge(validation, training)
        metric, higher_is_better = self.protocol.headline
        figures["error"] = 1 - figures[metric] if higher_is_better else figures[metric]
        shares = zip(fusion.whitenings, fusion.shares.tolist(), strict=True)
        return figures | {f"{n}_share": share for n, share in shares}, torch.from_numpy(losses)

    def validation_labels(self) -> dict[str, Array]:
        return self.validation.columns()

    def parts(self) -> dict[str, nn.Module]:
        """A trunk that is switched off is an empty part, so that settings may still name it."""
        parts = dict.fromkeys(PARTS, nn.Module())
        parts |= {name: self.trunks[name] for name in self.trunks.learned}
        if isinstance(view := parts["tokenizer"], Encoded):
            parts["encoder"] = view.encoder
        return parts | {"head": self.head, "loss": self.objective}

    def _vectors(self, signals: Tensor) -> Tensor:
        """Of the whole batch, however many processes share it."""
        return self.head.forward(
            {n: all_gather(self.trunks[n](signals)) for n in self.trunks.learned}
        )

    def _learning(self, signals: Tensor) -> Tensor:
        return self._vectors(signals)

    def _fusion(self, training: Seen, validation: Seen) -> Fusion:
        return new_fusion(self.trunks.widths, self.classes).fit(self.protocol, training, validation)


class Int8Learning(MetricLearning):
    """Observers freeze after a third, and batch norms after two. Both see training windows only."""

    prefix = "int8/"

    def start_from(self, trained: MetricLearning) -> None:
        self.load_state_dict(trained.state_dict())
        self.seen = trained.seen
        fake_int8(self.trunks.eval())
        sample = self.reference.at_most(_CALIBRATION_WINDOWS)
        signals = torch.from_numpy(sample.read(np.arange(len(sample)), self.trunks.channels))
        with torch.no_grad(), observing(self.trunks):
            self._vectors(signals)

    def before_step(self, state: State) -> None:
        super().before_step(state)
        for module in self.modules():
            if isinstance(module, _BatchNorm) and 3 * state.step >= 2 * state.steps:
                module.eval()

    def _learning(self, signals: Tensor) -> Tensor:
        with observing(self.trunks, enabled=self.progress < 1 / 3):
            return self._vectors(signals)

    def _fusion(self, training: Seen, validation: Seen) -> Fusion:
        fake_int8(fusion := super()._fusion(training, validation))
        with torch.no_grad(), observing(fusion):
            fusion(training.views)
        return fusion


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in network.modules()}
    network.eval()
    yield
    for module, mode in modes.items():
        module.training = mode
