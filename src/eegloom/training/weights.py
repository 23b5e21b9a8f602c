"""A network's weights in a safetensors file."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from eegloom.core.storage import atomic_write, damaged_file_error

WEIGHTS = "weights.safetensors"


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    # safetensors refuses tensors that share memory.
    copies = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    with atomic_write(path) as draft:
        draft.write_bytes(save(copies))


def save_weights(network: nn.Module, folder: Path) -> None:
    save_tensors(folder / WEIGHTS, network.state_dict())


def load_weights(network: nn.Module, folder: Path) -> None:
    try:
        network.load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise damaged_file_error(folder / WEIGHTS) from error


def weights_hash(network: nn.Module) -> str:
    """Hash the weights' names and values alone, so that no file format affects the result."""
    digest = hashlib.sha256()
    for name, values in sorted(network.state_dict().items()):
        digest.update(name.encode())
        digest.update(values.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
