"""The train_embedder stage: from labelled windows to an embedder, and on to its int8 twin."""

import copy
from collections import Counter
from dataclasses import dataclass, field, replace

import torch
from torch import nn

from eegloom.corpus.provenance import data_provenance, training_provenance
from eegloom.corpus.repair import channel_covariance
from eegloom.corpus.store import Corpus
from eegloom.embedder.covariance import Covariance
from eegloom.embedder.network import Embedder, EmbedderConfig, Int8
from eegloom.embedder.sampling import Sampler
from eegloom.embedder.selection import choose_channels, for_training, warn_of_lacking_channels
from eegloom.embedder.settings import EmbedderSettings, EmbedderShape
from eegloom.embedder.task import Int8Learning, MetricLearning
from eegloom.embedder.trunks import Encoded, OwnTrunks
from eegloom.nn.distributed import rank
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hooks import KeepBest
from eegloom.training.loop import Job, train
from eegloom.training.task import State

_COVARIANCE_WINDOWS = 1000
_INT8_RATE_SHARE = 0.1


@dataclass(frozen=True)
class Own:
    """A Python user's parts. Hooks go in the `Job`."""

    trunks: OwnTrunks = field(default_factory=dict)
    """They are fused with those of the settings."""
    loss: nn.Module | None = None
    """From (vectors, labels), and a miner's tuples if there is one, to a scalar."""
    sampler: type[Sampler] | None = None


def train_embedder(
    training: Corpus,
    validation: Corpus,
    tokenizer: Tokenizer,
    settings: EmbedderSettings,
    job: Job,
    own: Own | None = None,
) -> tuple[Embedder, State]:
    """Return the embedder that scored best on `validation`."""
    own = own or Own()
    torch.manual_seed(job.seed)
    embedder = new_embedder(tokenizer, settings, training, own.trunks)
    for corpus in (training, validation):
        warn_of_lacking_channels(corpus, settings.label, embedder.config.channels)
    task = MetricLearning(embedder, training, validation, settings, job.seed, own.loss, own.sampler)
    state = _fit(task, embedder, settings, job, "Training the embedder")
    if settings.int8:
        tuning, twin = _for_int8(settings), copy.deepcopy(embedder)
        int8 = Int8Learning(twin, training, validation, tuning, job.seed, own.loss, own.sampler)
        int8.start_from(task)
        _fit(int8, twin, tuning, replace(job, folder=job.folder / "int8"), "Fine-tuning for int8")
        if rank() == 0:
            embedder.int8 = Int8(twin.onnx, twin.decision)
    return embedder, state


def new_embedder(
    tokenizer: Tokenizer, settings: EmbedderSettings, training: Corpus, own_trunks: OwnTrunks
) -> Embedder:
    channels = choose_channels(training, settings.label)
    spellings = Counter(
        p for e in training.entries for p in zip(e.channels, e.recorded_names, strict=True)
    )
    commonest = dict(pair for pair, _ in reversed(spellings.most_common()))
    windows = for_training(training, settings.label, channels, settings.windows_per_person)
    config = EmbedderConfig(
        classes=0 if settings.label == "subject" else len(set(windows.labels(settings.label))),
        shape=EmbedderShape(**settings.model_dump(include=set(EmbedderShape.model_fields))),
        own_trunks=tuple(own_trunks),
        channels=channels,
        spelt=tuple(commonest[name] for name in channels),
        provenance=training_provenance(training, training),
        tokenizer=tokenizer.config.model_copy(update={"provenance": data_provenance(training)}),
        **settings.model_dump(include=set(EmbedderConfig.model_fields)),
    )
    embedder, sample = Embedder(config, own_trunks), windows.at_most(_COVARIANCE_WINDOWS)
    for view in embedder.trunks.values():
        if isinstance(view, Encoded) and settings.pretrained:
            view.encoder.load_state_dict(tokenizer.encoder.state_dict())
        if isinstance(view, Covariance):
            view.fit(map(torch.from_numpy, sample.batches(channels)))
    embedder.covariance.copy_(torch.from_numpy(channel_covariance(sample.batches(channels))))
    return embedder


def _for_int8(settings: EmbedderSettings) -> EmbedderSettings:
    changes = {
        "steps": settings.int8_steps,
        "epochs": None,
        "learning_rate": settings.learning_rate * _INT8_RATE_SHARE,
        "patience": None,
        "validate_every": min(settings.validate_every, -(-settings.int8_steps // 3)),
    }
    return settings.model_copy(update=changes)


def _fit(
    task: MetricLearning, embedder: Embedder, settings: EmbedderSettings, job: Job, title: str
) -> State:
    best = KeepBest(settings.best_by, settings.highest_is_best, settings.patience)
    state = train(
        task, settings, replace(job, hooks=[best, *job.hooks]), title=title, save_last=settings.int8
    )
    embedder.fusion, *embedded = task.fused()
    embedder.decide(*embedded)
    embedder.cpu().eval()
    return state
