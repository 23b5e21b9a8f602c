"""Random changes to a training batch."""

import numpy as np

from eegloom.core.arrays import Array
from eegloom.corpus.settings import PreprocessSettings
from eegloom.embedder.settings import AugmentSettings


def augmented(
    signals: Array,
    labels: Array,
    seeds: list[list[int]],
    settings: AugmentSettings,
    preprocess: PreprocessSettings,
) -> Array:
    """Change (window, channel, sample) in place. Each seed is a batch's, then a window's place."""
    if settings == AugmentSettings():
        return signals
    channels, samples = signals.shape[1:]
    masked = min(round(settings.mask_s * preprocess.rate_hz), samples)
    for window, label, (*batch, place) in zip(signals, labels, seeds, strict=True):
        if settings.mixing:  # The same for a label's windows, so that they make a new person.
            mixture = np.random.default_rng([*batch, 0, label]).normal(size=(channels, channels))
            window += (settings.mixing * mixture / channels**0.5).astype(np.float32) @ window
        random = np.random.default_rng([*batch, 1, place])
        window *= 10 ** (random.normal(0, settings.gain_db, (channels, 1)) / 20)
        if settings.noise_uv:
            window += random.normal(0, settings.noise_uv / preprocess.scale_uv, window.shape)
        window[random.random(channels) < settings.channel_dropout] = 0
        start = random.integers(samples - masked + 1)
        window[:, start : start + masked] = 0
    return signals
