"""The train_embedder stage: the embedder's objective, as a task for the training loop."""

from collections import Counter
from dataclasses import replace
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn

from eegloom.core.arrays import Array
from eegloom.corpus.repair import channel_covariance
from eegloom.corpus.store import Corpus
from eegloom.embedder.fusion import Fusion
from eegloom.embedder.network import Embedder, EmbedderConfig, Trunks
from eegloom.embedder.objective import Head, MaskedSupConLoss
from eegloom.embedder.sampling import BalancedBatches
from eegloom.embedder.scoring import headline, score, window_losses
from eegloom.embedder.selection import choose_channels
from eegloom.embedder.settings import EmbedderSettings, EmbedderShape, TrunkName
from eegloom.embedder.trunks import Encoded
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hooks import KeepBest
from eegloom.training.loop import Job, train
from eegloom.training.ranks import gathered, own_share
from eegloom.training.task import Batch, Figures, State, Task

_COVARIANCE_WINDOWS = 1000


def train_embedder(
    training: Corpus, validation: Corpus, tokenizer: Tokenizer, settings: EmbedderSettings, job: Job
) -> tuple[Embedder, State]:
    """Return the embedder that scored best on `validation`."""
    label, channels = settings.label, choose_channels(training, settings.label)
    torch.manual_seed(job.seed)
    embedder = new_embedder(tokenizer, channels, settings, training)
    training = embedder.windows_of(training, "training").usable()
    training = training.at_most_per_person(settings.windows_per_person)
    sample = replace(training, covariance=None).at_most(_COVARIANCE_WINDOWS)
    embedder.covariance.copy_(torch.from_numpy(channel_covariance(sample.batches(channels))))
    training = replace(training, covariance=embedder.covariance.numpy())
    validation = embedder.windows_of(validation, "validation")
    task = MetricLearning(embedder.trunks, training, validation, settings, job.seed)
    job = replace(job, hooks=[KeepBest(*headline(label)), *job.hooks])
    state = train(task, settings, job, title="Training the embedder")
    embedder.fusion.fit(
        label, embedder.trunks.see(task.reference), embedder.trunks.see(task.validation)
    )
    return embedder.cpu().eval(), state


def new_embedder(
    tokenizer: Tokenizer, channels: tuple[str, ...], settings: EmbedderSettings, training: Corpus
) -> Embedder:
    spellings = Counter(p for e in training.entries for p in zip(e.channels, e.spelt, strict=True))
    commonest = dict(pair for pair, _ in reversed(spellings.most_common()))
    shape = EmbedderShape(**settings.model_dump(include=set(EmbedderShape.model_fields)))
    embedder = Embedder(
        EmbedderConfig(
            shape=shape,
            channels=channels,
            spelt=tuple(commonest[name] for name in channels),
            label=settings.label,
            tokenizer=tokenizer.config.model_copy(update={"seen": ()}),
        )
    )
    for view in embedder.trunks.values():
        if isinstance(view, Encoded):
            view.encoder.load_state_dict(tokenizer.encoder.state_dict())
    return embedder


class MetricLearning(Task):
    """The loss sees only views with weights. The fixed ones would solve its task for them."""

    def __init__(
        self,
        trunks: Trunks,
        training: Corpus,
        validation: Corpus,
        settings: EmbedderSettings,
        seed: int,
    ) -> None:
        super().__init__()
        self.trunks, self.corpus, self.label, self.seed = trunks, training, settings.label, seed
        self.batches = BalancedBatches(
            training, settings.label, settings.batch_size, settings.windows_per_label, seed
        )
        self.batches_per_pass = self.batches.per_pass
        self.reference = training.at_most(settings.whitening_windows)
        self.validation = validation.at_most(settings.validation_windows)
        self.learned = [name for name, view in trunks.items() if list(view.parameters())]
        self.head = Head({name: trunks.widths[name] for name in self.learned})
        self.loss = MaskedSupConLoss(settings.temperature)

    def batch(self, index: int) -> Batch:
        windows, labels = self.batches.draw(index)
        slide = np.random.default_rng([self.seed, index, 1]).random(len(windows))
        own = own_share(len(windows))
        signals = self.corpus.read(windows[own], self.trunks.channels, slide[own])
        return {"signals": torch.from_numpy(signals), "labels": torch.from_numpy(labels)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        # The loss sees the whole batch, however many processes share it.
        views = {name: gathered(self.trunks[name](batch["signals"])) for name in self.learned}
        return {"loss": self.loss(self.head(views), batch["labels"])}

    def validate(self) -> tuple[Figures, Tensor]:
        training, validation = self.trunks.see(self.reference), self.trunks.see(self.validation)
        fusion = Fusion(self.trunks.widths).fit(self.label, training, validation)
        vectors, seen = fusion(validation.views).numpy(), fusion(training.views).numpy()
        figures = score(vectors, self.validation, self.label, seen, self.reference)
        metric, higher_is_better = headline(self.label)
        error = 1 - figures[metric] if higher_is_better else figures[metric]
        shares = zip(fusion.whitenings, fusion.shares.tolist(), strict=True)
        figures |= {"error": error} | {f"{name}_share": share for name, share in shares}
        losses = window_losses(vectors, self.validation, self.label, seen, self.reference)
        return figures, torch.from_numpy(losses)

    def validation_labels(self) -> dict[str, Array]:
        return self.validation.columns()

    def parts(self) -> dict[str, nn.Module]:
        """A trunk that is switched off is an empty part, so that settings may still name it."""
        parts = dict.fromkeys([*get_args(TrunkName), "encoder"], nn.Module())
        parts |= {name: self.trunks[name] for name in self.learned}
        if isinstance(view := parts["tokenizer"], Encoded):
            parts["encoder"] = view.encoder
        return parts | {"head": self.head}
