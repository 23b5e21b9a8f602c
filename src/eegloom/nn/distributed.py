"""Collectives over the processes that train together. With one process, they change nothing.

Every process must call a collective at the same point, or the others wait for it for ever.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed


def rank() -> int:
    return distributed.get_rank() if world_size() > 1 else 0


def world_size() -> int:
    joined = distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if joined else 1


def all_reduce_sum(values: Tensor) -> Tensor:
    """The sum over processes. Gradients flow back to each."""
    if world_size() == 1:
        return values
    return torch.as_tensor(_Sum.apply(values))  # type: ignore[no-untyped-call]


def all_gather(values: Tensor) -> Tensor:
    """Every process's rows, in order. Gradients flow back to each."""
    if world_size() == 1:
        return values
    parts = [values if n == rank() else torch.zeros_like(values) for n in range(world_size())]
    return all_reduce_sum(torch.cat(parts))


def any_rank(flag: bool) -> bool:
    return bool(all_reduce_sum(torch.tensor(int(flag))))


def broadcast_bytes(content: bytes) -> bytes:
    """Process 0's bytes, for hosts that do not share its disk."""
    if world_size() == 1:
        return content
    length = int(all_reduce_sum(torch.tensor(len(content) if rank() == 0 else 0)))
    buffer = torch.from_numpy(np.frombuffer(content if rank() == 0 else bytes(length), "u1").copy())
    distributed.broadcast(buffer, 0)
    return buffer.numpy().tobytes()


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(context, gradients[0])
