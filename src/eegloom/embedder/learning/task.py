"""Training the trunks, as a task for the training loop."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.export.int8 import observing
from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.fitting.features import extract_features
from eegloom.embedder.fitting.held_out import answer_held_out
from eegloom.embedder.fitting.readout import finish_readout, predict_splits
from eegloom.embedder.fitting.trunks import TrunkExtractor
from eegloom.embedder.learning.augment import augment
from eegloom.embedder.learning.end_to_end import EndToEnd
from eegloom.embedder.learning.fine_tuning import LabelHead, layerwise_learning_rates, touch_weights
from eegloom.embedder.learning.objective import FeatureScaling, MetricObjective
from eegloom.embedder.learning.sampling import (
    BalancedBatches,
    Sampler,
    choose_ranks,
    sort_by_hardness,
)
from eegloom.embedder.network import Embedder
from eegloom.embedder.readouts import Features, Readout
from eegloom.embedder.settings import PARTS, EmbedderSettings
from eegloom.embedder.trunks.compact import Compact
from eegloom.embedder.trunks.tokenizer import TokenizerEncoder
from eegloom.metrics import METRICS
from eegloom.nn.distributed import all_gather
from eegloom.targets.base import AnswerHeldOut
from eegloom.targets.decision import Decision
from eegloom.training.feed import rank_slice
from eegloom.training.hardware import fitting_device
from eegloom.training.task import Batch, Metrics, RateScale, State, Task
from eegloom.training.weights import weights_hash


@dataclass
class _Fitted:
    """A readout with its features. Not being a module, it escapes checkpoints and optimizers."""

    readout: Readout
    features: dict[str, Array] = field(default_factory=dict)
    weights: str = ""
    """A hash of the trained trunks' weights that gave the features."""


class TrunkLearning(Task):
    """Train the trunks that have parameters. Fixed trunks are left out, lest they solve the task.

    The compact trunk and the backbones learn classes or a value themselves. The others, and
    backbones for an identity, learn from a metric loss.
    """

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
        selector = embedder.selector
        self.trunks, self.target = embedder.trunks, embedder.config.target
        self.settings, self.seed, self.progress = settings, seed, 0.0
        self.corpus = selector.for_training(training)
        self.readout_data = ReadoutData.select(selector, training, validation)
        self.fitted = _Fitted(embedder.readout)
        self.batches = (sampler or BalancedBatches)(self.corpus, settings, seed)
        self.batches_per_pass = math.ceil(len(self.corpus) / settings.batch_size)
        backbones = self.trunks.backbones()
        self.tuned = {name: backbones[name] for name in backbones if name in self.trunks.trained}
        self.label_heads = nn.ModuleDict()
        if self.target.trains_on_labels:
            outputs = embedder.config.trunks.outputs
            for name, trunk in self.tuned.items():
                self.label_heads[name] = LabelHead(trunk, self.trunks.widths[name], outputs)
        self.metric_learners = [n for n in self.trunks.in_sample if n not in self.label_heads]
        widths = {name: self.trunks.widths[name] for name in self.metric_learners}
        self.head = FeatureScaling(widths)
        self.objective = MetricObjective(
            settings, embedder.config.classes, sum(widths.values()), loss
        )
        self.labels = self.readout_data.encode(self.corpus)
        self.folds = self.readout_data.fold_numbers(self.corpus)
        self._start_end_to_end()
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
        if self.end_to_end or self.label_heads:
            batch |= {"truth": self.labels[windows[rows]], "folds": self.folds[windows[rows]]}
        if settings.hard_pool > 1:
            batch["kept"] = choose_ranks(labels, settings.batch_size)
        return {name: torch.from_numpy(values) for name, values in batch.items()}

    def before_step(self, state: State) -> None:
        self.progress = state.progress
        if self.end_to_end:
            self.end_to_end.update_average(self.trunks["compact"], state.step)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        terms = self._compute_metric_losses(batch) if self.metric_learners else {}
        by_trunk = self._compute_label_losses(batch)
        losses = [*by_trunk.values(), *([terms["loss"]] if terms else [])]
        total = sum(losses[1:], losses[0])
        for trunk in self.tuned.values():
            total = total + touch_weights(trunk)
        return terms | (by_trunk if len(losses) > 1 else {}) | {"loss": total}

    def rate_scales(self) -> dict[Tensor, RateScale]:
        rate_scales: dict[Tensor, RateScale] = {}
        for name, trunk in self.tuned.items():
            rate_scales |= layerwise_learning_rates(name, trunk, self.settings)
        return rate_scales

    def update_readout(self) -> Readout:
        """Return the cross-validated readout for the present weights."""
        fitted, data = self.fitted, self.readout_data
        fitted.readout.to(fitting_device(self._device))
        # The fixed trunks cannot change, so their features and fits are made only once.
        names = self.trunks.trained if fitted.features else list(self.trunks)
        trained = nn.ModuleList(self.trunks[name] for name in self.trunks.trained)
        if (weights := weights_hash(trained.state_dict())) != fitted.weights:
            changed = extract_features(self._extractor, data, names, shown=not fitted.features)
            fitted.features, fitted.weights = fitted.features | changed, weights
            in_sample = self.trunks.in_sample
            fitted.readout.fit(changed, data.labels, data.groups, data.folds, in_sample)
        return self._deploy(fitted.readout, fitted.features)

    def finish_readout(self) -> tuple[Readout, Decision]:
        """Return the final readout and its decision, after `update_readout`."""
        fitted, data = self.fitted, self.readout_data
        return finish_readout(fitted.readout, fitted.features, data, self._extractor, self._deploy)

    @property
    def answer_held_out(self) -> AnswerHeldOut:
        fitted, data = self.fitted, self.readout_data
        return partial(answer_held_out, fitted.readout, fitted.features, data, self._extractor)

    def validate(self) -> tuple[Metrics, Tensor]:
        readout = self.update_readout()
        training, validation = predict_splits(readout, self.fitted.features, self.readout_data)
        decision = self.target.fit_decision(training, validation)
        metrics, losses = self.target.score_validation(validation, training, decision)
        headline = self.target.by_window.headline
        is_score = METRICS[headline].higher_is_better
        metrics["error"] = 1 - metrics[headline] if is_score else metrics[headline]
        for name, weight in zip(self.trunks, readout.shares.tolist(), strict=True):
            metrics[f"{name}_share"] = weight
        return metrics | readout.held_out_metrics, torch.from_numpy(losses)

    def validation_labels(self) -> dict[str, Array]:
        return self.readout_data.validation.columns()

    def parts(self) -> dict[str, nn.Module]:
        """Return the parts that settings may name. A trunk that is switched off is empty."""
        parts = dict.fromkeys([*PARTS, *self.settings.networks], nn.Module())
        parts |= {name: self.trunks[name] for name in self.trunks.with_parameters}
        if self.end_to_end:
            parts["compact"] = self.end_to_end
        if isinstance(parts["tokenizer"], TokenizerEncoder):
            parts["encoder"] = nn.ModuleList([parts["encoder"], parts["tokenizer"].encoder])
        heads = nn.ModuleList([self.head, self.label_heads])
        return parts | {"head": heads, "loss": self.objective}

    @property
    def _device(self) -> torch.device:
        return self.get_buffer("on_device").device

    @cached_property
    def _extractor(self) -> TrunkExtractor:
        return TrunkExtractor(self.trunks, self._device)

    def _start_end_to_end(self) -> None:
        compact = dict(self.trunks.items()).get("compact")
        self.end_to_end = EndToEnd(compact) if isinstance(compact, Compact) else None

    def _compute_label_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the loss of each trunk that learns the labels themselves."""
        if "truth" not in batch:
            return {}
        rows = rank_slice(len(batch["signals"])) if "kept" in batch else slice(None)
        signals, truth, folds = (batch[name][rows] for name in ("signals", "truth", "folds"))
        losses = {n: head(self.trunks[n](signals), truth) for n, head in self.label_heads.items()}
        if self.end_to_end:
            losses["compact"] = self.end_to_end(signals, truth, folds)
        return losses

    def _compute_metric_losses(self, batch: Batch) -> dict[str, Tensor]:
        signals, labels = batch["signals"], batch["labels"]
        if "kept" in batch:
            with torch.no_grad(), _evaluating(self.trunks), observing(self.trunks, enabled=False):
                pool = self._embed_batch(signals[rank_slice(len(signals))])
            chosen = sort_by_hardness(pool, labels)[batch["kept"]]
            signals, labels = signals[chosen[rank_slice(len(chosen))]], labels[chosen]
        return self.objective.forward(self._embed_batch(signals), labels, self.progress)

    def _embed_batch(self, signals: Tensor) -> Tensor:
        """Return the head's vectors of the whole batch, however many processes share it."""
        names = self.metric_learners
        return self.head.forward({name: all_gather(self.trunks[name](signals)) for name in names})

    def _deploy(self, readout: Readout, features: Features) -> Readout:
        return readout


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in network.modules()}
    network.eval()
    yield
    for module, mode in modes.items():
        module.training = mode
