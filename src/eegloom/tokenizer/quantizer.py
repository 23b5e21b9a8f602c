"""A cosine codebook, started by k-means and kept by moving averages.

A code that falls out of use moves onto a latent of the present batch. Nothing here waits for the
device or builds a one-hot matrix; `benchmarks/quantizer.py` times it beside the stock library.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.nn.distributed import all_reduce_sum, world_size
from eegloom.training.hardware import in_float32

_SEARCH_ELEMENTS = 2**19  # What a core keeps in its cache.
_RUN = 64
_KMEANS_ROUNDS = 10
_STRIDE = 1_000_003  # A prime, so that its multiples visit every latent of a batch.


class Codebook(nn.Module):
    codes: Tensor
    """(code, width), each of unit length."""
    sums: Tensor
    use: Tensor
    """Moving averages of each code's latents, and of their number as a multiple of the mean."""
    updates: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("codes", F.normalize(torch.randn(size, width)))
        self.register_buffer("sums", self.codes.clone())
        self.register_buffer("use", torch.ones(size))
        self.register_buffer("updates", torch.zeros((), dtype=torch.long))

    @torch.no_grad()
    def nearest(self, latents: Tensor) -> Tensor:
        """Exact search for (latent, width), in float32 and in pieces of bounded memory."""
        pieces = latents.float().split(
            max(1, (_SEARCH_ELEMENTS if latents.is_cpu else 2**26) // len(self.codes))
        )
        with in_float32(latents.device):
            return torch.cat([_argmax(piece @ self.codes.T) for piece in pieces])

    @torch.no_grad()
    def start(self, latents: Tensor) -> None:
        """Place the codes by cosine k-means on unit (latent, width)."""
        self.codes.copy_(self._spread(latents))
        for _ in range(_KMEANS_ROUNDS):
            sums, use = self._tally(latents, self.nearest(latents))
            self.codes.copy_(torch.where(use[:, None] > 0, F.normalize(sums), self.codes))
        self.sums.copy_(self.codes)

    @torch.no_grad()
    def update(self, latents: Tensor, tokens: Tensor, *, decay: float, revive_below: float) -> None:
        """Move each code towards the unit (latent, width) that took it, as (latent,) says."""
        sums, use = self._tally(latents, tokens)
        # A small batch reaches few codes; it must not make all the others look dead.
        share = min(1, len(latents) / len(self.codes))
        # At first the encoder changes fastest, and the codes have to keep up.
        weight = share * (1 / (2 + self.updates / 10)).clamp(min=1 - decay)
        self.sums.lerp_(sums, weight)
        self.use.lerp_(use, weight)
        self.updates += 1
        dead = self.use < revive_below
        self.sums.copy_(torch.where(dead[:, None], self._spread(latents), self.sums))
        self.use.masked_fill_(dead, 1)
        alive = self.sums.norm(dim=1, keepdim=True) > 1e-6
        self.codes.copy_(torch.where(alive, F.normalize(self.sums), self.codes))

    def _tally(self, latents: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Each code's sum and count of latents, in units of an even share of the batch."""
        counted = F.pad(latents.float(), (0, 1), value=1) * (len(self.codes) / len(latents))
        totals = counted.new_zeros(len(self.codes), counted.shape[1]).index_add_(0, tokens, counted)
        # A GPU adds in no fixed order, so processes take the mean to stay exactly alike.
        totals = all_reduce_sum(totals) / world_size()
        return totals[:, :-1], totals[:, -1]

    def _spread(self, latents: Tensor) -> Tensor:
        """A latent for each code, different each time, with no random state."""
        picks = torch.arange(len(self.codes), device=latents.device) + self.updates
        return latents[picks * _STRIDE % len(latents)].float()


def _argmax(scores: Tensor) -> Tensor:
    """Of each row. On a CPU only `amax` is vectorised, so it first finds the best run of codes."""
    if not scores.is_cpu or scores.shape[1] % _RUN:
        return scores.argmax(1)
    runs = scores.view(len(scores), -1, _RUN)
    best = runs.amax(2).argmax(1)
    return best * _RUN + runs[torch.arange(len(runs)), best].argmax(1)
