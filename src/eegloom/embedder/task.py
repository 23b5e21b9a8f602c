"""Metric learning as a task for the training loop, in float and with int8 in view."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.augment import augment
from eegloom.embedder.fitting import ReadoutData, window_selector
from eegloom.embedder.int8 import fake_int8, observing
from eegloom.embedder.network import Embedder
from eegloom.embedder.objective import Head, Objective
from eegloom.embedder.readout import Readout
from eegloom.embedder.sampling import BalancedBatches, Sampler, choose_ranks, sort_by_hardness
from eegloom.embedder.settings import PARTS, EmbedderSettings
from eegloom.embedder.trunks.tokenizer import TokenizerEncoder
from eegloom.metrics import METRICS
from eegloom.nn.distributed import all_gather
from eegloom.targets.base import WindowVectors
from eegloom.training.ranks import rank_slice
from eegloom.training.task import Batch, Metrics, State, Task

_CALIBRATION_WINDOWS = 256


@dataclass
class _Fitted:
    """A readout with its features. It is no module, so checkpoints and optimizers pass it by."""

    readout: Readout
    features: dict[str, Array] = field(default_factory=dict)


class MetricLearning(Task):
    """Training the trunks with weights. The loss sees no fixed ones, which would do its work."""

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
        selector = window_selector(embedder)
        self.trunks, self.target = embedder.trunks, embedder.config.target
        self.settings, self.seed, self.progress = settings, seed, 0.0
        self.corpus = selector.for_training(training)
        samples = selector.for_readout(training, validation)
        self.readout_data = ReadoutData(self.target, embedder.config.channels, *samples)
        self.fitted = _Fitted(embedder.readout)
        self.batches = (sampler or BalancedBatches)(self.corpus, settings, seed)
        self.batches_per_pass = math.ceil(len(self.corpus) / settings.batch_size)
        widths = {name: self.trunks.widths[name] for name in self.trunks.trained}
        self.head = Head(widths)
        self.objective = Objective(settings, embedder.config.classes, sum(widths.values()), loss)
        self.register_buffer("on_device", torch.empty(0), persistent=False)

    def batch(self, index: int) -> Batch:
        settings = self.settings
        windows, labels = self.batches.draw(index)
        slide = np.random.default_rng([self.seed, index, 1]).random(len(windows))
        # With a pool, any of its windows may become this process's share.
        rows = rank_slice(len(windows)) if settings.hard_pool == 1 else slice(None)
        signals = self.corpus.read(windows[rows], self.trunks.signal.channels, slide[rows])
        seeds = [[self.seed, index, 2, position] for position in range(len(windows))[rows]]
        augment(signals, labels[rows], seeds, settings.augment, self.trunks.signal)
        batch = {"signals": signals, "labels": labels}
        if settings.hard_pool > 1:
            batch["kept"] = choose_ranks(labels, settings.batch_size)
        return {name: torch.from_numpy(values) for name, values in batch.items()}

    def before_step(self, state: State) -> None:
        self.progress = state.progress

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        signals, labels = batch["signals"], batch["labels"]
        if "kept" in batch:
            with torch.no_grad(), _evaluating(self.trunks):
                pool = self._embed_batch(signals[rank_slice(len(signals))])
            chosen = sort_by_hardness(pool, labels)[batch["kept"]]
            signals, labels = signals[chosen[rank_slice(len(chosen))]], labels[chosen]
        return self.objective.forward(self._embed_for_loss(signals), labels, self.progress)

    def fit_readout(self) -> tuple[Readout, WindowVectors, WindowVectors]:
        """Return a readout for the present weights, and its training and validation vectors."""
        fitted, trained = self.fitted, self.trunks.trained
        # The fixed trunks cannot change, so their features and fits are made only once.
        names = trained if fitted.features else list(self.trunks)
        changed = self.readout_data.extract(self.trunks, names, self.get_buffer("on_device").device)
        fitted.features |= changed
        self.readout_data.fit(fitted.readout, changed, trained)
        readout = self._finish_readout(fitted.readout)
        return readout, *self.readout_data.predict(readout, fitted.features)

    def validate(self) -> tuple[Metrics, Tensor]:
        readout, training, validation = self.fit_readout()
        metrics, losses = self.target.score_validation(validation, training)
        headline = metrics[self.target.headline]
        metrics["error"] = (
            1 - headline if METRICS[self.target.headline].higher_is_better else headline
        )
        for name, share in zip(self.trunks, readout.shares.tolist(), strict=True):
            metrics[f"{name}_share"] = share
        return metrics, torch.from_numpy(losses)

    def validation_labels(self) -> dict[str, Array]:
        return self.readout_data.validation.columns()

    def parts(self) -> dict[str, nn.Module]:
        """Return the parts that settings may name. A trunk that is switched off is empty."""
        parts = dict.fromkeys(PARTS, nn.Module())
        parts |= {name: self.trunks[name] for name in self.trunks.trained}
        if isinstance(parts["tokenizer"], TokenizerEncoder):
            parts["encoder"] = parts["tokenizer"].encoder
        return parts | {"head": self.head, "loss": self.objective}

    def _embed_batch(self, signals: Tensor) -> Tensor:
        """Return the head's vectors of the whole batch, however many processes share it."""
        features = {name: all_gather(self.trunks[name](signals)) for name in self.trunks.trained}
        return self.head.forward(features)

    def _embed_for_loss(self, signals: Tensor) -> Tensor:
        return self._embed_batch(signals)

    def _finish_readout(self, readout: Readout) -> Readout:
        return readout


class Int8Learning(MetricLearning):
    """Fine-tuning with rounded weights and activations.

    Observers freeze after a third of the steps, and batch norms after two. Both see training
    windows only.
    """

    prefix = "int8/"

    def start_from(self, trained: MetricLearning) -> None:
        self.load_state_dict(trained.state_dict())
        self.fitted = _Fitted(copy.deepcopy(trained.fitted.readout), dict(trained.fitted.features))
        fake_int8(self.trunks.eval())
        if not self.trunks.trained:
            return
        sample = self.readout_data.training.at_most(_CALIBRATION_WINDOWS)
        signals = sample.read(np.arange(len(sample)), self.trunks.signal.channels)
        with torch.no_grad(), observing(self.trunks):
            self._embed_batch(torch.from_numpy(signals))

    def before_step(self, state: State) -> None:
        super().before_step(state)
        for module in self.modules():
            if isinstance(module, _BatchNorm) and 3 * state.step >= 2 * state.steps:
                module.eval()

    def _embed_for_loss(self, signals: Tensor) -> Tensor:
        with observing(self.trunks, enabled=self.progress < 1 / 3):
            return self._embed_batch(signals)

    def _finish_readout(self, readout: Readout) -> Readout:
        """Return a rounded copy, whose ranges are those of the training windows."""
        rounded, count = copy.deepcopy(readout), len(self.readout_data.training)
        fake_int8(rounded)
        with observing(rounded):
            rounded.predict({name: values[:count] for name, values in self.fitted.features.items()})
        return rounded


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in network.modules()}
    network.eval()
    yield
    for module, mode in modes.items():
        module.training = mode
