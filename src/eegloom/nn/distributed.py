"""Collectives over the processes that train together. With one process, they change nothing.

Every process must call a collective at the same point, or the others wait for it for ever.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed


def rank() -> int:
    """Return the number of this process, counting from 0."""
    return distributed.get_rank() if world_size() > 1 else 0


def world_size() -> int:
    """Return how many processes train together."""
    joined = distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if joined else 1


def all_reduce_sum(values: Tensor) -> Tensor:
    """Sum `values` over all processes. Gradients flow back to each process."""
    if world_size() == 1:
        return values
    return torch.as_tensor(_AllReduceSum.apply(values))  # type: ignore[no-untyped-call]


def all_gather(values: Tensor) -> Tensor:
    """Concatenate every process's rows in order of rank. Gradients flow back to each process."""
    if world_size() == 1:
        return values
    slots = [torch.zeros_like(values)] * world_size()
    slots[rank()] = values
    return all_reduce_sum(torch.cat(slots))


def any_rank(flag: bool) -> bool:
    """Return whether `flag` is true in any process."""
    return bool(all_reduce_sum(torch.tensor(int(flag))))


def broadcast_bytes(content: bytes) -> bytes:
    """Return process 0's `content` in every process, for hosts that do not share its disk."""
    if world_size() == 1:
        return content
    length = int(all_reduce_sum(torch.tensor(len(content) if rank() == 0 else 0)))
    if rank() != 0:
        content = bytes(length)
    buffer = torch.from_numpy(np.frombuffer(content, np.uint8).copy())
    distributed.broadcast(buffer, 0)
    return buffer.numpy().tobytes()


class _AllReduceSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _AllReduceSum.forward(context, gradients[0])
