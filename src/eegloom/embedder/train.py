"""The train_embedder stage: from labelled windows to an embedder, and on to its int8 form."""

import copy
import math
from dataclasses import dataclass, field, replace

import torch
from torch import nn

from eegloom.core.console import log
from eegloom.corpus.provenance import training_provenance
from eegloom.corpus.store import EVENT, Corpus
from eegloom.embedder.learning.int8_task import Int8Learning
from eegloom.embedder.learning.sampling import Sampler
from eegloom.embedder.learning.task import TrunkLearning
from eegloom.embedder.network import Embedder, Int8Embedder
from eegloom.embedder.settings import EmbedderSettings
from eegloom.embedder.start import new_embedder, settle_choices
from eegloom.embedder.trunks import CustomTrunks
from eegloom.encoder.network import Encoder
from eegloom.nn.distributed import rank
from eegloom.targets.classes.classifier import Classifier
from eegloom.targets.classes.target import link_neighbours
from eegloom.targets.commands.idle import fit_commands
from eegloom.targets.commands.stopping import fit_stopping
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hardware import choose_device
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


def train_embedder(
    training: Corpus,
    validation: Corpus,
    tokenizer: Tokenizer | None,
    settings: EmbedderSettings,
    job: Job,
    custom: CustomParts | None = None,
    *,
    encoder: Encoder | None = None,
) -> tuple[Embedder, State]:
    """Return the embedder that scored best on `validation`, and the history of its training.

    Without a `tokenizer`, or an `encoder`, `auto` in `settings.trunks` does without that trunk.
    """
    custom = custom or CustomParts()
    settings = settle_choices(settings, training, has_custom_loss=custom.loss is not None)
    torch.manual_seed(job.seed)
    embedder = new_embedder(training, validation, tokenizer, settings, custom.trunks, encoder)
    for corpus in (training, validation):
        embedder.selector.warn_of_missing_channels(corpus)
    log.info("Fitting the trunks: %s.", ", ".join(embedder.trunks))
    task = TrunkLearning(
        embedder, training, validation, settings, job.seed, custom.loss, custom.sampler
    )
    state = _train(task, settings, job, "Training the embedder")
    if settings.int8:
        tuning, quantized = _settings_for_int8(settings), copy.deepcopy(embedder)
        int8_task = Int8Learning(
            quantized, training, validation, tuning, job.seed, custom.loss, custom.sampler
        )
        int8_task.to(choose_device(job.runtime.device)).start_from(task)
        _train(int8_task, tuning, job.within("int8"), "Fine-tuning for int8")
        _fit_readout(quantized, int8_task, training, validation)
        if rank() == 0:
            embedder.int8 = Int8Embedder(quantized.onnx, quantized.decision)
    _fit_readout(embedder, task, training, validation)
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


def _train(task: TrunkLearning, settings: EmbedderSettings, job: Job, title: str) -> State:
    """Train the trunks that have weights, and leave them at their best checkpoint."""
    if not task.trunks.trained:
        settings = settings.model_copy(update={"steps": 0, "epochs": None})
    keep_best = KeepBest(settings.best_by, settings.highest_is_best, settings.patience)
    job = replace(job, hooks=[keep_best, *job.hooks])
    return train(task, settings, job, title=title, save_last=settings.int8)


def _fit_readout(
    embedder: Embedder, task: TrunkLearning, training: Corpus, validation: Corpus
) -> None:
    """Fit the readout and the decision for the trained trunks."""
    embedder.readout = task.update_readout()
    before = {name: values.to("cpu", copy=True) for name, values in embedder.state_dict().items()}
    embedder.readout, embedder.decision = task.finish_readout()
    if task.settings.neighbours:
        windows = embedder.selector.scorable(training)
        embedder.decision = link_neighbours(embedder.decision, windows, task.target.label)
    if isinstance(rule := embedder.decision.rule, Classifier):
        if task.settings.commands.idle:
            rule = fit_commands(rule, training, task.settings.commands, task.answer_held_out)
        elif training.settings.trial_s and task.target.label == EVENT:
            rule = fit_stopping(rule, training, task.answer_held_out)
        embedder.decision = replace(embedder.decision, rule=rule)
    embedder.cpu().eval()
    if task.readout_data.is_refitted:
        embedder.record_refit(before, training_provenance(validation, validation))
