"""Schedules for the learning rate and the weight decay. Steps count from 0."""

import math

from eegloom.training.settings import Schedule, TrainingSettings
from eegloom.training.task import State

_TRAPEZOID_FALL = 0.6


def learning_rate(settings: TrainingSettings, state: State, kind: Schedule | None = None) -> float:
    """Return the learning rate for this step. `kind` overrides the schedule in the settings.

    The rate follows from the state alone, so a checkpoint needs to hold no scheduler.
    """
    warmup = round(settings.warmup_share * state.steps)
    if state.step < warmup:
        return settings.learning_rate * (state.step + 1) / warmup
    match kind or settings.schedule:
        case "cosine":
            share = _cosine(1, settings.final_rate_share, state.step - warmup, state.steps - warmup)
        case "trapezoid":
            share = min(1, (1 - state.progress) / _TRAPEZOID_FALL)
        case "constant":
            share = 1.0
        case "epoch":
            share = settings.rate_cut ** (state.step // state.steps_per_epoch)
        case "plateau":
            share = settings.rate_cut ** _count_plateaus(state, settings.plateau_validations)
    return settings.learning_rate * max(share, settings.final_rate_share)


def weight_decay(settings: TrainingSettings, step: int, steps: int) -> float:
    if settings.final_weight_decay is None:
        return settings.weight_decay
    return _cosine(settings.weight_decay, settings.final_weight_decay, step, steps)


def _count_plateaus(state: State, length: int) -> int:
    """Count the runs of `length` validations that brought no new lowest loss."""
    lowest, since_lowest, plateaus = math.inf, 0, 0
    for row in state.validation:
        if row["loss"] < lowest:
            lowest, since_lowest = row["loss"], 0
        else:
            since_lowest += 1
            if since_lowest % length == 0:
                plateaus += 1
    return plateaus


def _cosine(first: float, last: float, step: int, steps: int) -> float:
    """Follow half a cosine from `first` at step 0 to `last` at the last step."""
    return last + (first - last) * (1 + math.cos(math.pi * step / max(steps - 1, 1))) / 2
