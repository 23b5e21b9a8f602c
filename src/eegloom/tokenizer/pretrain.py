"""The pretrain_tokenizer stage: the tokenizer's objective, as a task for the training loop."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.corpus.provenance import training_provenance
from eegloom.corpus.store import Corpus
from eegloom.nn.distributed import all_gather
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.reconstruction import compute_losses, reconstruct, usage_metrics
from eegloom.tokenizer.sampling import MontageBatches, read_batches, require_whole_seconds
from eegloom.tokenizer.settings import TokenizerSettings
from eegloom.tokenizer.start import adapt_tokenizer, new_tokenizer, rebuild_tokenizer
from eegloom.training.feed import EVALUATION_BATCH, select_usable
from eegloom.training.hardware import choose_device
from eegloom.training.loop import Job, train
from eegloom.training.task import Batch, Metrics, State, Task, Trainable
from eegloom.training.weights import weights_hash

_KMEANS_LATENTS_PER_CODE = 8
_MOST_CODES_PER_PATCH = 8
_WAVEFORM_PATCHES = 90_000


def pretrain_tokenizer(
    training: Corpus,
    validation: Corpus,
    settings: TokenizerSettings,
    job: Job,
    earlier: Tokenizer | None = None,
) -> tuple[Tokenizer, State]:
    """Train a new tokenizer, or a copy of an `earlier` one, and then fit its additional levels.

    If the corpora's windows are not whole seconds, their splits' whole-second windows are used.
    """
    if not float(training.settings.window_s).is_integer():
        training, validation = require_whole_seconds(training), require_whole_seconds(validation)
    torch.manual_seed(job.seed)
    start = adapt_tokenizer(earlier, training) if earlier else new_tokenizer(training, settings)
    settings = _fill_batches(settings, training, start.config.shape.codes)
    task = TokenizerPretraining(start, training, validation, settings, job.seed)
    task.to(device := choose_device(job.runtime.device))
    if earlier is None:
        task.initialise_codebook()
    else:
        # The weights at tokenizer.from may change, and a checkpoint of other ones must not resume.
        job = job.within(weights_hash(start.state_dict())[:16])
    state = train(task, settings, job, title="Pretraining the tokenizer")

    provenance = training_provenance(training, validation)
    if state.step == 0:  # The network has learned from no one in this corpus.
        provenance = provenance.model_copy(update={"trained_on": ()})
    provenance |= start.config.provenance
    tokenizer = rebuild_tokenizer(start.cpu(), levels=settings.levels, provenance=provenance)
    fit_waveform(tokenizer, select_usable(training, settings.windows_per_person), device)
    return tokenizer, state


def _fill_batches(settings: TokenizerSettings, training: Corpus, codes: int) -> TokenizerSettings:
    """Multiply the batch size, if few channels and short windows leave it too few patches.

    A batch moves only the codes that its patches take. With too few, the codes fall behind the
    encoder, and the codebook collapses.
    """
    channels = np.mean([len(entry.channels) for entry in training.entries])
    patches = settings.batch_size * channels * training.settings.window_s
    size = settings.batch_size * math.ceil(codes / (_MOST_CODES_PER_PATCH * patches))
    if size > settings.batch_size:
        log.info("Batches hold %d windows, so that they have patches enough for the codes.", size)
    return settings.model_copy(update={"batch_size": size})


@torch.no_grad()
def fit_waveform(tokenizer: Tokenizer, corpus: Corpus, device: torch.device | str = "cpu") -> None:
    """Fit the levels after the first, if there are any, on an even sample of the corpus."""
    if tokenizer.waveform is None:
        return
    corpus = corpus.at_most_patches(_WAVEFORM_PATCHES)
    tokenizer.to(device)
    batches = []
    for signals, channels, _ in read_batches(corpus, EVALUATION_BATCH):
        electrodes = tokenizer.config.electrode_rows(channels)
        first_level = tokenizer.first_level(signals.to(device), electrodes.to(device))
        batches.append(tokenizer.split_into_seconds(signals, first_level, electrodes))
    tokenizer.cpu()
    tokenizer.waveform.fit(batches)


class TokenizerObjective(Trainable):
    """The reconstruction and commitment losses, and the codebook's update, without any data."""

    counts: Tensor
    """How many patches took each code since the last log, as (code,)."""

    def __init__(self, tokenizer: Tokenizer, settings: TokenizerSettings) -> None:
        super().__init__()
        self.tokenizer, self.settings = tokenizer.train(), settings
        self._decay = settings.codebook_decay
        self.register_buffer("counts", torch.zeros(tokenizer.config.shape.codes, dtype=torch.long))

    def before_step(self, state: State) -> None:
        first, final = self.settings.codebook_decay, self.settings.final_codebook_decay
        self._decay = float(np.interp(state.progress, (0.5, 1), (first, final or first)))
        # Batch norm follows the encoder closely at first, or a short run looks collapsed.
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.momentum = max(0.1, 1 / (1 + state.step / 10))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        terms, latents, tokens = compute_losses(self.tokenizer, **batch)
        # Every process makes the same update, from the whole batch.
        latents, tokens = all_gather(latents.detach()), all_gather(tokens)
        self.tokenizer.codebook.update(
            latents, tokens, decay=self._decay, revive_below=settings.revive_below
        )
        self.counts.index_add_(0, tokens, torch.ones_like(tokens))
        terms = {"loss": self._total_loss(terms), **terms}
        return {name: term.mean() for name, term in terms.items()}

    def parts(self) -> dict[str, nn.Module]:
        return {"encoder": self.tokenizer.encoder, "decoder": self.tokenizer.decoder}

    def interval_metrics(self) -> Metrics:
        metrics = usage_metrics(self.counts.cpu().numpy())
        self.counts.zero_()
        return metrics

    def _total_loss(self, terms: dict[str, Tensor]) -> Tensor:
        return (
            terms["amplitude_loss"]
            + self.settings.phase_weight * terms["phase_loss"]
            + self.settings.commitment_weight * terms["commitment_loss"]
        )


class TokenizerPretraining(TokenizerObjective, Task):
    """The objective with its training and validation windows."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        training: Corpus,
        validation: Corpus,
        settings: TokenizerSettings,
        seed: int,
    ) -> None:
        super().__init__(tokenizer, settings)
        usable = select_usable(training, settings.windows_per_person)
        self.batches = MontageBatches(usable, settings.batch_size, seed)
        self.batches_per_pass = self.batches.per_pass
        self.validation = validation.at_most(settings.validation_windows)

    @torch.no_grad()
    def initialise_codebook(self) -> None:
        """Run k-means on several batches, since one may hold fewer patches than there are codes."""
        latents: list[Tensor] = []
        while sum(map(len, latents)) < _KMEANS_LATENTS_PER_CODE * len(self.counts):
            batch, device = self.batch(len(latents)), self.counts.device
            batch = {name: values.to(device) for name, values in batch.items()}
            latents.append(all_gather(self.tokenizer.latents(**batch)))
        self.tokenizer.codebook.initialise(torch.cat(latents))

    def batch(self, index: int) -> Batch:
        signals, channels = self.batches.read(index)
        electrodes = self.tokenizer.config.electrode_rows(channels)
        return {"signals": torch.from_numpy(signals), "electrodes": electrodes}

    def validate(self) -> tuple[Metrics, Tensor]:
        result = reconstruct(self.tokenizer, self.validation)
        terms = {name: torch.from_numpy(losses) for name, losses in result.window_losses.items()}
        return result.metrics(), self._total_loss(terms)

    def validation_labels(self) -> dict[str, Array]:
        return self.validation.columns()
