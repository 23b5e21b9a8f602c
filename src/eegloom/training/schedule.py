"""Values that change with the step. Steps count from 0."""

import math

from eegloom.training.settings import TrainingSettings


def learning_rate(settings: TrainingSettings, step: int, steps: int) -> float:
    warmup = round(settings.warmup_share * steps)
    if step < warmup:
        return settings.learning_rate * (step + 1) / warmup
    share = cosine(1, settings.final_rate_share, step - warmup, steps - warmup)
    return settings.learning_rate * share


def weight_decay(settings: TrainingSettings, step: int, steps: int) -> float:
    if settings.final_weight_decay is None:
        return settings.weight_decay
    return cosine(settings.weight_decay, settings.final_weight_decay, step, steps)


def cosine(first: float, last: float, step: int, steps: int) -> float:
    return last + (first - last) * (1 + math.cos(math.pi * step / max(steps - 1, 1))) / 2
