import numpy as np
import pytest
import torch
from torch.nn import functional as F
from vector_quantize_pytorch import VectorQuantize

from eegloom.metrics import perplexity
from eegloom.tokenizer import quantizer
from eegloom.tokenizer.quantizer import Codebook


def on_sphere(count, seed=0, centre=0):
    return F.normalize(
        torch.randn(count, 8, generator=torch.Generator().manual_seed(seed)) + centre
    )


def stock_twin(codebook):
    stock = VectorQuantize(8, len(codebook.codes), use_cosine_sim=True, decay=0.9)
    stock._codebook.embed.copy_(codebook.codes)
    stock._codebook.embed_avg.copy_(codebook.codes * 32)  # Its sums are per batch, not per share.
    return stock


@pytest.mark.parametrize("size", [32, 256])
def test_search_in_pieces_finds_the_stock_librarys_codes(monkeypatch, size):
    monkeypatch.setattr(quantizer, "_CPU_SCORES_PER_CHUNK", 500)
    codebook, latents = Codebook(size, 8), on_sphere(1000)
    with torch.autocast("cpu", torch.bfloat16):
        tokens = codebook.nearest(latents)
    assert torch.equal(tokens, stock_twin(codebook).eval()(latents[None])[1][0])


def test_updates_move_the_codes_as_the_stock_library_does():
    torch.manual_seed(0)
    codebook = Codebook(32, 8)
    codebook.updates += 1000  # Past the quicker start.
    stock, start = stock_twin(codebook), codebook.codes.clone()
    for seed in range(5):
        latents = on_sphere(1024, seed)
        codebook.update(latents, codebook.nearest(latents), decay=0.9, revive_below=0)
        stock(latents[None])
    torch.testing.assert_close(codebook.codes, stock.codebook, atol=1e-4, rtol=0)
    assert (codebook.codes - start).abs().max() > 0.01


def test_k_means_puts_every_code_where_the_data_is():
    codebook, latents = Codebook(32, 8), on_sphere(1000, centre=3)
    codebook.initialise(latents)
    assert perplexity(np.bincount(codebook.nearest(latents).numpy())) > 28


def test_revival_follows_data_that_moves_away():
    used = {}
    for revive_below in (0, 0.2):
        codebook = Codebook(32, 8)
        codebook.initialise(on_sphere(1000, centre=3))
        for seed in range(40):
            latents = on_sphere(200, seed, centre=-3)
            tokens = codebook.nearest(latents)
            codebook.update(latents, tokens, decay=0.8, revive_below=revive_below)
        used[revive_below] = len(tokens.unique())
    assert used[0] < 16 < 29 < used[0.2]
