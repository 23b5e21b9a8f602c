"""The pretrain_tokenizer stage: the tokenizer's objective, as a task for the training loop."""

import torch
from torch import Tensor, nn

from eegloom.corpus.store import Corpus
from eegloom.tokenizer.network import Tokenizer, TokenizerConfig
from eegloom.tokenizer.reconstruction import reconstruct, usage_figures
from eegloom.tokenizer.sampling import MontageBatches
from eegloom.tokenizer.settings import TokenizerSettings, TokenizerShape
from eegloom.tokenizer.spectra import amplitude_error, phase_error, standardised
from eegloom.training.loop import Job, train
from eegloom.training.ranks import gathered
from eegloom.training.task import Batch, Figures, State, Task

_KMEANS_LATENTS_PER_CODE = 8


def pretrain_tokenizer(
    training: Corpus, validation: Corpus, settings: TokenizerSettings, job: Job
) -> tuple[Tokenizer, State]:
    torch.manual_seed(job.seed)
    task = Pretraining(new_tokenizer(training, settings), training, validation, settings, job.seed)
    task.start_codebook()
    return task.tokenizer, train(task, settings, job, title="Pretraining the tokenizer")


def new_tokenizer(training: Corpus, shape: TokenizerShape) -> Tokenizer:
    config = TokenizerConfig(
        shape=TokenizerShape(**shape.model_dump(include=set(TokenizerShape.model_fields))),
        electrodes=tuple(sorted({name for entry in training.entries for name in entry.channels})),
        preprocess=training.settings,
        simulated=training.simulated,
    )
    return Tokenizer(config)


class Pretraining(Task):
    counts: Tensor

    def __init__(
        self,
        tokenizer: Tokenizer,
        training: Corpus,
        validation: Corpus,
        settings: TokenizerSettings,
        seed: int,
    ) -> None:
        super().__init__()
        self.tokenizer, self.settings = tokenizer, settings
        self.batches = MontageBatches(
            training.usable().at_most_per_person(settings.windows_per_person),
            settings.batch_size,
            seed,
        )
        self.batches_per_pass = self.batches.per_pass
        self.validation = validation.at_most(settings.validation_windows)
        self.register_buffer("counts", torch.zeros(settings.codes, dtype=torch.long))

    @torch.no_grad()
    def start_codebook(self) -> None:
        """Run k-means on several batches, since one may hold fewer patches than there are codes."""
        latents: list[Tensor] = []
        while sum(map(len, latents)) < _KMEANS_LATENTS_PER_CODE * self.settings.codes:
            batch = self.batch(len(latents))
            spectra = self.tokenizer.config.spectra(batch["signals"])
            latents.append(gathered(self.tokenizer.latents(spectra, batch["electrodes"])))
        self.tokenizer.codebook.start(torch.cat(latents))

    def batch(self, index: int) -> Batch:
        signals, channels = self.batches.read(index)
        electrodes = self.tokenizer.config.electrode_rows(channels)
        return {"signals": torch.from_numpy(signals), "electrodes": electrodes}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        settings, codebook = self.settings, self.tokenizer.codebook
        spectra = self.tokenizer.config.spectra(batch["signals"])
        latents = self.tokenizer.latents(spectra, batch["electrodes"])
        tokens = codebook.nearest(latents)
        codes = codebook.codes[tokens]
        # Every process makes the same update, from the whole batch.
        all_tokens = gathered(tokens)
        codebook.update(
            gathered(latents.detach()),
            all_tokens,
            decay=settings.codebook_decay,
            revive_below=settings.revive_below,
        )
        self.counts.index_add_(0, all_tokens, torch.ones_like(all_tokens))

        straight_through = (latents + (codes - latents).detach()).unflatten(0, spectra.shape[:3])
        amplitude, phase = self.tokenizer.decoder(straight_through, batch["electrodes"])
        terms = {
            "amplitude_loss": amplitude_error(amplitude, standardised(spectra.abs())).mean(),
            "phase_loss": phase_error(phase, spectra).mean(),
            "commitment_loss": (latents - codes).square().sum(1).mean(),
        }
        loss = (
            terms["amplitude_loss"]
            + settings.phase_weight * terms["phase_loss"]
            + settings.commitment_weight * terms["commitment_loss"]
        )
        return {"loss": loss} | terms

    def validate(self) -> Figures:
        return reconstruct(self.tokenizer, self.validation).figures()

    def parts(self) -> dict[str, nn.Module]:
        return {"encoder": self.tokenizer.encoder, "decoder": self.tokenizer.decoder}

    def interval_figures(self) -> Figures:
        figures = usage_figures(self.counts.cpu().numpy())
        self.counts.zero_()
        return figures
