"""A stand-in for a GPU. It computes on the CPU, and refuses what a real one would."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, CPU = torch.device("mps"), torch.device("cpu")

_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "__set__"}
_INDEXING = {"__getitem__", "__setitem__"}


def is_on_device(tensor):
    return getattr(tensor.untyped_storage(), "is_on_device", False)


class StandInDevice(TorchFunctionMode):
    """A tensor lies on it if its memory bears a mark, which passes on to every result."""

    def __init__(self, *, has_float64):
        super().__init__()
        self.has_float64, self.used = has_float64, set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cpu"):
            device = DEVICE if is_on_device(args[0]) else CPU
            return device if function.__self__.__name__ == "device" else device == CPU
        if name in ("to", "cpu"):
            return self._move(*args, **kwargs) if name == "to" else self._move(args[0], CPU)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        uses_device = any(map(is_on_device, tensors))
        if uses_device:
            assert name not in ("numpy", "__array__"), "an array was made of a tensor on the device"
            may_mix = name in _MAY_MIX or (name in _INDEXING and is_on_device(args[0]))
            is_copied_back = name == "__setitem__" and isinstance(args[1], slice | int)
            on_one_device = all(is_on_device(tensor) or not tensor.ndim for tensor in tensors)
            assert may_mix or is_copied_back or on_one_device, f"{name} got two devices"
            self.used.add(name)
        if kwargs.get("device") and name != "_parse_to":
            uses_device, kwargs["device"] = torch.device(kwargs["device"]) == DEVICE, CPU
        result = function(*args, **kwargs)
        if uses_device and name not in _MAY_MIX:
            tree_map_only(Tensor, self._mark, result)
        return result

    def _move(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = DEVICE if is_on_device(args[0]) else CPU, args[0].dtype
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if non_blocking and not is_on_device(tensor):
            self.used.add("non_blocking")
        goes_to_device = device == DEVICE if device else is_on_device(tensor)
        moved = tensor.to(dtype=dtype, copy=copy or goes_to_device != is_on_device(tensor))
        return self._mark(moved) if goes_to_device else moved

    def _mark(self, tensor):
        assert self.has_float64 or tensor.dtype != torch.float64, "the device has no float64"
        tensor.untyped_storage().is_on_device = True
        return tensor
