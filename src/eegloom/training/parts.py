"""The `parts` setting: which parts of a model learn, and with which optimizer."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.training.muon import Muon
from eegloom.training.settings import Optimizer, PartSettings, Schedule, TrainingSettings
from eegloom.training.task import RateScale, Trainable

_NO_PART = ""


@dataclass(frozen=True)
class TrainingPlan:
    """How each weight of a model is updated."""

    optimizers: list[torch.optim.Optimizer]
    """The optimizers. Their parameter groups also hold the fields of `_GroupOptions`."""
    clip_groups: list[tuple[list[nn.Parameter], float]]
    """Weights whose gradients are clipped together, with the limit on their norm."""
    frozen_batch_norms: list[nn.Module]
    """The batch norms that must stay in eval mode."""


class _GroupOptions(NamedTuple):
    """Weights that agree in these options share a parameter group of their optimizer."""

    rate_scale: float
    decay_scale: float
    schedule: Schedule | None
    start_share: float


_Groups = dict[_GroupOptions, list[nn.Parameter]]


def plan_training(task: Trainable, settings: TrainingSettings) -> TrainingPlan:
    """Freeze what the settings freeze, and make optimizers for the other weights."""
    part_names, rate_scales = _part_names_by_module(task, settings), task.rate_scales()
    groups: dict[Optimizer, _Groups] = defaultdict(lambda: defaultdict(list))
    clip_groups: dict[tuple[str, float], list[nn.Parameter]] = defaultdict(list)
    frozen_batch_norms: list[nn.Module] = []
    planned: set[nn.Parameter] = set()  # Two modules may share a weight.
    for module in task.modules():
        name = part_names.get(module, _NO_PART)
        part = settings.parts.get(name, PartSettings())
        frozen = part.frozen
        if isinstance(module, _BatchNorm) and (frozen or settings.freeze_batch_norm):
            frozen = True
            frozen_batch_norms.append(module)
        for weight in module.parameters(recurse=False):
            if frozen:
                weight.requires_grad_(False)
            if not weight.requires_grad or weight in planned:
                continue
            planned.add(weight)
            # Biases and gains are never decayed.
            decay_scale = part.weight_decay_scale if weight.ndim > 1 else 0.0
            scale = rate_scales.get(weight, RateScale())
            rate_scale = part.rate_scale * scale.rate_scale
            options = _GroupOptions(rate_scale, decay_scale, part.schedule, scale.start_share)
            kind = part.optimizer or settings.optimizer
            if kind == "muon" and not (isinstance(module, nn.Linear) and weight.ndim == 2):
                kind = "adamw"
            groups[kind][options].append(weight)
            if part.clip_norm:
                clip_groups[name, part.clip_norm].append(weight)
            else:
                clip_groups[_NO_PART, settings.clip_norm or torch.inf].append(weight)
    if not groups and settings.is_trained:
        raise EegloomError("parts freezes the whole model. Unfreeze a part, or set steps to 0.")
    return TrainingPlan(
        optimizers=[_make_optimizer(kind, groups[kind]) for kind in groups],
        clip_groups=[(weights, limit) for (_, limit), weights in clip_groups.items()],
        frozen_batch_norms=frozen_batch_norms,
    )


def _part_names_by_module(task: Trainable, settings: TrainingSettings) -> dict[nn.Module, str]:
    """Map each module of a part that the settings name to that name.

    Where one part lies inside another, the one that the task lists later wins.
    """
    parts = task.parts()
    for name in settings.parts:
        if name not in parts:
            raise EegloomError(
                f"parts names '{name}', which the model lacks. {suggest_spelling(name, parts)}"
            )
    return {
        module: name
        for name, part in parts.items()
        if name in settings.parts
        for module in part.modules()
    }


def _make_optimizer(kind: Optimizer, groups: _Groups) -> torch.optim.Optimizer:
    """Of torch's optimizers, only fused ones can skip a step without waiting for the device."""
    parameter_groups = [
        {"params": weights, **options._asdict()} for options, weights in groups.items()
    ]
    if kind == "muon":
        return Muon(parameter_groups)
    if kind != "sgd":
        adam = torch.optim.AdamW if kind == "adamw" else torch.optim.Adam
        return adam(parameter_groups, betas=(0.9, 0.99), fused=True)
    sgd = torch.optim.SGD(parameter_groups, momentum=0.9, fused=True)
    # If the first step were skipped, it would leave the momentum undefined.
    for weights in groups.values():
        for weight in weights:
            sgd.state[weight] = {"momentum_buffer": torch.zeros_like(weight)}
    return sgd
