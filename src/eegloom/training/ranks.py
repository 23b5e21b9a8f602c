"""Training as several processes. With one, each of these functions changes nothing."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from eegloom.core.errors import EegloomError
from eegloom.corpus.store import Corpus

_EVALUATION_BATCH = 64


def rank() -> int:
    return distributed.get_rank() if world_size() > 1 else 0


def world_size() -> int:
    joined = distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if joined else 1


def own_share(batch_size: int) -> slice:
    """This process's part of a batch."""
    if batch_size % world_size():
        raise EegloomError(
            f"batch_size is {batch_size}, which {world_size()} processes cannot share evenly. "
            "Change it, or runtime.processes."
        )
    size = batch_size // world_size()
    return slice(rank() * size, (rank() + 1) * size)


def own_batches(corpus: Corpus, channels: Sequence[str]) -> Iterator[tuple[slice, Tensor]]:
    """Deal out whole batches, so that each window is seen once, and as one process would see it."""
    for start in range(rank() * _EVALUATION_BATCH, len(corpus), world_size() * _EVALUATION_BATCH):
        stop = min(start + _EVALUATION_BATCH, len(corpus))
        yield slice(start, stop), torch.from_numpy(corpus.read(np.arange(start, stop), channels))


def summed(values: Tensor) -> Tensor:
    """The sum over processes. Gradients flow back to each."""
    if world_size() == 1:
        return values
    return torch.as_tensor(_Sum.apply(values))  # type: ignore[no-untyped-call]


def gathered(values: Tensor) -> Tensor:
    """Every process's rows, in order. Gradients flow back to each."""
    if world_size() == 1:
        return values
    parts = [values if n == rank() else torch.zeros_like(values) for n in range(world_size())]
    return summed(torch.cat(parts))


def anywhere(flag: bool) -> bool:
    return bool(summed(torch.tensor(int(flag))))


def from_first(content: bytes) -> bytes:
    """Process 0's bytes, for hosts that do not share its disk."""
    if world_size() == 1:
        return content
    length = int(summed(torch.tensor(len(content) if rank() == 0 else 0)))
    buffer = torch.from_numpy(np.frombuffer(content if rank() == 0 else bytes(length), "u1").copy())
    distributed.broadcast(buffer, 0)
    return buffer.numpy().tobytes()


class SharedBatchNorm(nn.BatchNorm1d):
    """Takes its statistics over all processes, as SyncBatchNorm does on GPUs only."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or world_size() == 1:
            return super().forward(values)
        features = values.float().movedim(1, -1)
        rows = features.flatten(0, -2)
        count = len(rows) * world_size()
        mean = summed(rows.sum(0)) / count
        variance = summed((rows - mean).square().sum(0)) / count
        running_mean, running_variance, batches = self.buffers()
        running_mean.lerp_(mean.detach(), self.momentum or 0)
        running_variance.lerp_(variance.detach() * count / (count - 1), self.momentum or 0)
        batches += 1
        features = (features - mean) / (variance + self.eps).sqrt()
        return (features * self.weight + self.bias if self.affine else features).movedim(-1, 1)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(context, gradients[0])
