from itertools import pairwise

import numpy as np
import torch

from eegloom.study.params import apply_overrides
from eegloom.study.settings import Settings
from eegloom.tokenizer.pretrain import Pretraining, pretrain_tokenizer
from eegloom.tokenizer.reconstruction import reconstruct
from eegloom.tokenizer.sampling import MontageBatches
from eegloom.tokenizer.spectra import amplitude_error, patch_spectra, standardise
from eegloom.tokenizer.start import new_tokenizer
from eegloom.training.loop import Job
from tests.support import tiny_settings
from tests.training.toy import same_weights


def test_pretraining_beats_the_mean_spectrum_with_every_code_in_use(corpora, tmp_path):
    settings = tiny_settings(
        "tokenizer.steps=200", "tokenizer.width=32", "tokenizer.learning_rate=0.01"
    )
    tokenizer, state = pretrain_tokenizer(
        corpora["train"],
        corpora["validation"],
        settings.tokenizer,
        Job(tmp_path, 0, settings.runtime),
    )
    errors = []
    for channels, part in corpora["validation"].by_montage().items():
        true = standardise(
            patch_spectra(torch.from_numpy(next(part.batches(channels, 999))), 200).abs()
        )
        errors.append(amplitude_error(true.mean((0, 1, 2)), true))
    assert state.validation[-1]["amplitude_error"] < 0.9 * torch.cat(errors).mean()
    assert reconstruct(tokenizer.cpu(), corpora["validation"]).counts.all()


def test_a_pass_interleaves_the_montages_and_visits_every_window(corpora):
    corpus = corpora["train"].subset(np.arange(len(corpora["train"])))
    corpus.table["slack"] = 0
    batches = MontageBatches(corpus, 4, seed=0)
    read = [batches.read(index) for index in range(batches.per_pass)]
    assert len({window.tobytes() for signals, _ in read for window in signals}) == len(corpus)
    assert sum(a[1] != b[1] for a, b in pairwise(read)) > 3


def test_a_flat_batch_gives_finite_losses_and_gradients(corpora):
    settings, corpus = tiny_settings().tokenizer, corpora["train"]
    task = Pretraining(new_tokenizer(corpus, settings), corpus, corpus, settings, seed=0)
    batch = task.batch(0)
    task(batch | {"signals": batch["signals"] * 0})["loss"].backward()
    assert all(weight.grad.isfinite().all() for weight in task.parameters())


def test_counts_are_exact_and_taking_them_changes_nothing(model, corpora):
    before = {name: value.clone() for name, value in model.tokenizer.state_dict().items()}
    corpus = corpora["validation"]
    counts = reconstruct(model.tokenizer, corpus).counts
    assert counts.sum() == 4 * corpus.per_window(lambda entry: len(entry.channels)).sum()
    assert same_weights(before, model.tokenizer.state_dict())


def test_a_very_short_run_does_not_look_collapsed(corpora, tmp_path):
    settings = apply_overrides(Settings(), ["tokenizer.steps=10", "tokenizer.codes=128"]).tokenizer
    state = pretrain_tokenizer(corpora["train"], corpora["validation"], settings, Job(tmp_path))[1]
    assert state.validation[-1]["perplexity"] > 48
