"""The pretrain_encoder stage: masked prediction, as a task for the training loop."""

import copy
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.corpus.provenance import training_provenance
from eegloom.corpus.store import Corpus
from eegloom.encoder.batches import MaskedWindows
from eegloom.encoder.config import EncoderConfig
from eegloom.encoder.inputs import SPECTRA
from eegloom.encoder.network import Encoder
from eegloom.encoder.objective import MaskedPrediction
from eegloom.encoder.settings import EncoderSettings, EncoderShape
from eegloom.nn.distributed import all_reduce_sum
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.sampling import require_whole_seconds
from eegloom.training.feed import select_usable
from eegloom.training.hardware import device_of
from eegloom.training.hooks import KeepBest
from eegloom.training.loop import Job, train
from eegloom.training.task import Batch, Metrics, State, Task
from eegloom.training.weights import weights_hash

_SAMPLE_PATCHES = 50_000


def new_encoder(training: Corpus, shape: EncoderShape) -> Encoder:
    """Make an encoder with random weights, for the signals of this corpus."""
    shape = EncoderShape(width=shape.width, heads=shape.heads, blocks=shape.blocks)
    return Encoder(EncoderConfig(shape=shape, preprocess=training.settings.for_tokenizer()))


def pretrain_encoder(
    training: Corpus,
    validation: Corpus,
    tokenizer: Tokenizer | None,
    settings: EncoderSettings,
    job: Job,
    earlier: Encoder | None = None,
) -> tuple[Encoder, State]:
    """Train a new encoder, or a copy of an `earlier` one, and keep the one that validates best.

    The `tokenizer` may be None if `settings.token_weight` is 0.
    """
    if settings.token_weight and tokenizer is None:
        raise EegloomError("The encoder needs a tokenizer, unless encoder.token_weight is 0.")
    if not float(training.settings.window_s).is_integer():
        training, validation = require_whole_seconds(training), require_whole_seconds(validation)
    torch.manual_seed(job.seed)
    encoder = _adapt(earlier, training) if earlier else new_encoder(training, settings)
    provenance = encoder.config.provenance | training_provenance(training, validation)
    tokenizer = copy.deepcopy(tokenizer) if settings.token_weight else None
    if tokenizer:
        tokenizer.config.check_signals(training.settings)
        provenance |= tokenizer.config.provenance
    if earlier:
        # The weights at encoder.from may change, and a checkpoint of other ones must not resume.
        job = job.within(weights_hash(encoder.state_dict())[:16])

    task = EncoderPretraining(encoder, tokenizer, training, validation, settings, job.seed)
    task.fit_scales(keep_inputs=earlier is not None)
    job = replace(job, hooks=[KeepBest("loss", higher_is_better=False), *job.hooks])
    state = train(task, settings, job, title="Pretraining the encoder")
    encoder.config = encoder.config.model_copy(update={"provenance": provenance})
    return encoder.cpu(), state


def _adapt(earlier: Encoder, training: Corpus) -> Encoder:
    """Copy an encoder, so that it reads this corpus's rate, band and scale."""
    earlier.config.warn_of_other_signals(training.settings)
    log.info("Starting from encoder.from, whose shape holds: %s.", earlier.config.shape)
    preprocess = training.settings.for_tokenizer()
    encoder = Encoder(earlier.config.model_copy(update={"preprocess": preprocess}))
    encoder.load_state_dict(earlier.state_dict())
    return encoder


class EncoderPretraining(Task):
    """The objective with its training and validation windows."""

    def __init__(
        self,
        encoder: Encoder,
        tokenizer: Tokenizer | None,
        training: Corpus,
        validation: Corpus,
        settings: EncoderSettings,
        seed: int,
    ) -> None:
        super().__init__()
        self.objective, self.seed = MaskedPrediction(encoder, tokenizer, settings), seed
        config = tokenizer.config if tokenizer else None
        usable = select_usable(training, settings.windows_per_person)
        self.windows = MaskedWindows(usable, settings, config)
        self.held_out = MaskedWindows(
            validation.at_most(settings.validation_windows), settings, config
        )
        self.sample = MaskedWindows(usable.at_most_patches(_SAMPLE_PATCHES), settings, config)
        self.batches_per_pass = math.ceil(len(usable) / settings.batch_size)

    @torch.no_grad()
    def fit_scales(self, *, keep_inputs: bool) -> None:
        """Standardise the inputs and whiten the targets, on an even sample of training windows."""
        inputs = self.objective.encoder.inputs
        batches = (batch for _, batch in self.sample.read_all())
        measured = torch.cat([inputs.measure_recorded(b["signals"], b["places"]) for b in batches])
        if not keep_inputs:
            inputs.fit(measured)
        self.objective.decoder.fit_whitening(inputs.standardise(measured)[:, :SPECTRA])

    def batch(self, index: int) -> Batch:
        return self.windows.draw(index, self.seed)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {name: term.mean() for name, term in self.objective(batch).items()}

    def parts(self) -> dict[str, nn.Module]:
        return {"encoder": self.objective.encoder, "decoder": self.objective.decoder}

    def validate(self) -> tuple[Metrics, Tensor]:
        names = ["loss", "spectrum_loss", *(["token_loss"] if self.objective.tokenizer else [])]
        losses, device = torch.zeros(len(names), len(self.held_out.corpus)), device_of(self)
        for windows, batch in self.held_out.read_all(sharded=True):
            terms = self.objective({name: rows.to(device) for name, rows in batch.items()})
            losses[:, windows] = torch.stack([terms[name] for name in names]).cpu()
        losses = all_reduce_sum(losses)
        means = losses.numpy().mean(1, dtype=np.float64).tolist()
        return dict(zip(names[1:], means[1:], strict=True)), losses[0]

    def validation_labels(self) -> dict[str, Array]:
        return self.held_out.corpus.columns()
