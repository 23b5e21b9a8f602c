"""The train_embedder stage: from labelled windows to an embedder, and on to its int8 twin."""

import copy
import math
from dataclasses import dataclass, field, replace

import torch
from torch import nn

from eegloom.core.console import log
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting import window_selector
from eegloom.embedder.network import Embedder, Int8Embedder
from eegloom.embedder.sampling import Sampler
from eegloom.embedder.settings import EmbedderSettings
from eegloom.embedder.start import new_embedder
from eegloom.embedder.task import Int8Learning, MetricLearning
from eegloom.embedder.trunks import CustomTrunks
from eegloom.nn.distributed import rank
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hooks import KeepBest
from eegloom.training.loop import Job, train
from eegloom.training.task import State

_INT8_RATE_SHARE = 0.1


@dataclass(frozen=True)
class CustomParts:
    """What a Python user brings to training. Hooks go in the `Job`."""

    trunks: CustomTrunks = field(default_factory=dict)
    """These join the trunks that the settings name."""
    loss: nn.Module | None = None
    """A module from (vectors, labels), and a miner's tuples if there is one, to a scalar."""
    sampler: type[Sampler] | None = None


Own = CustomParts
"""The name under which it was first released."""


def train_embedder(
    training: Corpus,
    validation: Corpus,
    tokenizer: Tokenizer | None,
    settings: EmbedderSettings,
    job: Job,
    own: CustomParts | None = None,
) -> tuple[Embedder, State]:
    """Return the embedder that scored best on `validation`, and the history of its training.

    `tokenizer` is needed only if `settings.trunks` names it.
    """
    custom = own or CustomParts()
    if settings.target == "auto":
        log.info("The label '%s' is taken as a target of %s.", settings.label, settings.target_kind)
    torch.manual_seed(job.seed)
    embedder = new_embedder(training, validation, tokenizer, settings, custom.trunks)
    for corpus in (training, validation):
        window_selector(embedder).warn_of_missing_channels(corpus)
    task = MetricLearning(
        embedder, training, validation, settings, job.seed, custom.loss, custom.sampler
    )
    state = _train_and_fit(task, embedder, settings, job, "Training the embedder")
    if settings.int8:
        tuning, twin = _settings_for_int8(settings), copy.deepcopy(embedder)
        int8_task = Int8Learning(
            twin, training, validation, tuning, job.seed, custom.loss, custom.sampler
        )
        int8_task.start_from(task.cpu())
        int8_job = replace(job, folder=job.folder / "int8")
        _train_and_fit(int8_task, twin, tuning, int8_job, "Fine-tuning for int8")
        if rank() == 0:
            embedder.int8 = Int8Embedder(twin.onnx, twin.decision)
    return embedder, state


def _settings_for_int8(settings: EmbedderSettings) -> EmbedderSettings:
    changes = {
        "steps": settings.int8_steps,
        "epochs": None,
        "learning_rate": settings.learning_rate * _INT8_RATE_SHARE,
        "patience": None,
        "validate_every": min(settings.validate_every, math.ceil(settings.int8_steps / 3)),
    }
    return settings.model_copy(update=changes)


def _train_and_fit(
    task: MetricLearning, embedder: Embedder, settings: EmbedderSettings, job: Job, title: str
) -> State:
    """Train the trunks, and then fit the readout and the decision for the best checkpoint."""
    if not embedder.trunks.trained:
        settings = settings.model_copy(update={"steps": 0, "epochs": None})
    keep_best = KeepBest(settings.best_by, settings.highest_is_best, settings.patience)
    job = replace(job, hooks=[keep_best, *job.hooks])
    state = train(task, settings, job, title=title, save_last=settings.int8)
    embedder.readout, training, validation = task.fit_readout()
    embedder.decision = task.target.fit_decision(training, validation)
    embedder.cpu().eval()
    return state
