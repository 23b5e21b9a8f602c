"""Values that change with the step. Steps count from 0."""

import math

from eegloom.training.settings import Schedule, TrainingSettings
from eegloom.training.task import State


def learning_rate(settings: TrainingSettings, state: State, kind: Schedule | None = None) -> float:
    """It follows from the state alone, so a resumed run needs nothing more."""
    warmup, share = round(settings.warmup_share * state.steps), 1.0
    if state.step < warmup:
        return settings.learning_rate * (state.step + 1) / warmup
    match kind or settings.schedule:
        case "cosine":
            share = cosine(1, settings.final_rate_share, state.step - warmup, state.steps - warmup)
        case "epoch":
            share = settings.rate_cut ** (state.step // state.steps_per_epoch)
        case "plateau":
            share = settings.rate_cut ** _plateaus(state, settings.plateau_validations)
    return settings.learning_rate * max(share, settings.final_rate_share)


def _plateaus(state: State, length: int) -> int:
    lowest, waited, count = math.inf, 0, 0
    for row in state.validation:
        lowest, waited = (row["loss"], 0) if row["loss"] < lowest else (lowest, waited + 1)
        count += waited > 0 and waited % length == 0
    return count


def weight_decay(settings: TrainingSettings, step: int, steps: int) -> float:
    if settings.final_weight_decay is None:
        return settings.weight_decay
    return cosine(settings.weight_decay, settings.final_weight_decay, step, steps)


def cosine(first: float, last: float, step: int, steps: int) -> float:
    return last + (first - last) * (1 + math.cos(math.pi * step / max(steps - 1, 1))) / 2
