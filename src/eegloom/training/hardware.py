"""The device and the precision, chosen by fixed rules so that runs repeat."""

import torch

from eegloom.core.errors import EegloomError, suggestion
from eegloom.training.settings import Precision


def choose_device(name: str = "auto") -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, found in present.items() if found)
    if name not in present:
        raise EegloomError(f"There is no device '{name}'. {suggestion(name, [*present, 'auto'])}")
    if not present[name]:
        raise EegloomError(
            f"The device is set to {name}, but torch {torch.__version__} finds no such device on "
            "this machine. Set runtime.device or --device to auto or cpu, or use another machine."
        )
    return torch.device(name)


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    if precision == "auto" and device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bfloat16 else torch.float16
    return {"bfloat16": torch.bfloat16, "float16": torch.float16}.get(precision, torch.float32)


def device_of(module: torch.nn.Module) -> torch.device:
    return next(module.parameters()).device
