"""The same samples under two names, even rescaled, reordered or in another format."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from eegloom.core.arrays import Array

_POINTS = 256
_SAME = 0.97
_ROWS = 1024


def fingerprint(samples: Array) -> Array:
    """Ranks of the curvature at points spread over (sample, channel), as a unit vector.

    Curvature is close to independent from point to point, so different recordings correlate near 0.
    Ranks are blind to scale and to single artefacts.
    """
    at = np.linspace(1, len(samples) - 2, _POINTS).astype(int)
    before, here, after = (samples[at + step].astype(float) for step in (-1, 0, 1))
    size = np.abs(before - 2 * here + after).sum(axis=1)
    ranks = np.zeros(_POINTS, np.float32)
    alive = size > 0  # Flat stretches, which any two files may share, count for nothing.
    ranks[alive] = size[alive].argsort().argsort() - (alive.sum() - 1) / 2
    return ranks / np.linalg.norm(ranks) if alive.sum() >= 32 else ranks * 0


def same_samples(
    fingerprints: Sequence[Array], lengths: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """The numbers of each recording and of the first one like it."""
    groups = defaultdict(list)
    for number, length in enumerate(lengths):
        groups[length].append(number)
    for numbers in groups.values():
        prints = np.stack([fingerprints[number] for number in numbers])
        for start in range(0, len(prints), _ROWS):
            alike = prints[start : start + _ROWS] @ prints.T > _SAME
            for row, first in enumerate(alike.argmax(axis=1), start):
                if first < row and alike[row - start, first]:
                    yield numbers[first], numbers[row]
