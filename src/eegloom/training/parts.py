"""A model's parts: which of them learn, and by which optimizer."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.training.settings import Optimizer, PartSettings, TrainingSettings
from eegloom.training.task import Trainable


@dataclass(frozen=True)
class Plan:
    optimizers: list[torch.optim.Optimizer]
    """Their groups also have `rate_scale`, `decay_scale` and `schedule`."""
    clipped: list[tuple[list[nn.Parameter], float]]
    """Every weight that learns, with those that it is clipped with and their largest norm."""
    still: list[nn.Module]
    """Batch norms that must stay in eval mode."""


def plan_training(task: Trainable, settings: TrainingSettings) -> Plan:
    """Freeze what `settings` freezes. Biases and gains are never decayed."""
    owners, still = _owners(task, settings), []
    groups: dict[Optimizer, dict[tuple[Any, ...], list[nn.Parameter]]]
    groups = defaultdict(lambda: defaultdict(list))
    clipped: dict[tuple[str, float], list[nn.Parameter]] = defaultdict(list)
    seen: set[nn.Parameter] = set()
    for module in task.modules():
        name = owners.get(module, "")
        part, is_norm = settings.parts.get(name, PartSettings()), isinstance(module, _BatchNorm)
        frozen = part.frozen or (is_norm and settings.freeze_batch_norm)
        still += [module] if is_norm and frozen else []
        for weight in module.parameters(recurse=False):
            weight.requires_grad_(weight.requires_grad and not frozen)
            if not weight.requires_grad or weight in seen:
                continue
            seen.add(weight)
            key = part.rate_scale, part.weight_decay_scale * (weight.ndim > 1), part.schedule
            groups[part.optimizer or settings.optimizer][key].append(weight)
            common = "", settings.clip_norm or torch.inf
            clipped[(name, part.clip_norm) if part.clip_norm else common].append(weight)
    if not groups:
        raise EegloomError("parts freezes the whole model. Unfreeze a part, or set steps to 0.")
    return Plan(
        [_optimizer(kind, own) for kind, own in groups.items()],
        [(weights, norm) for (_, norm), weights in clipped.items()],
        still,
    )


def _owners(task: Trainable, settings: TrainingSettings) -> dict[nn.Module, str]:
    """Where parts nest, the later one decides."""
    parts = task.parts()
    for name in settings.parts.keys() - parts.keys():
        raise EegloomError(
            f"parts names '{name}', which the model lacks. {suggest_spelling(name, parts)}"
        )
    return {
        m: name for name, part in parts.items() if name in settings.parts for m in part.modules()
    }


def _optimizer(
    kind: Optimizer, weights: dict[tuple[Any, ...], list[nn.Parameter]]
) -> torch.optim.Optimizer:
    """Only fused optimizers can skip a step without waiting for the device."""
    groups = [
        {"params": own, "rate_scale": rate_scale, "decay_scale": decay_scale, "schedule": schedule}
        for (rate_scale, decay_scale, schedule), own in weights.items()
    ]
    if kind != "sgd":
        adam = torch.optim.AdamW if kind == "adamw" else torch.optim.Adam
        return adam(groups, betas=(0.9, 0.99), fused=True)
    sgd = torch.optim.SGD(groups, momentum=0.9, fused=True)
    for own in weights.values():  # A skipped first step would leave these undefined.
        sgd.state.update({w: {"momentum_buffer": torch.zeros_like(w)} for w in own})
    return sgd
