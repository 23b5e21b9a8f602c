"""Finding the same samples under two names, even rescaled, reordered or in another format."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.digest import hash_text
from eegloom.recordings.recording import Recording

_POINTS = 256
_HASHED_S = 10
_FEWEST_POINTS = 32
_SAME_CORRELATION = 0.97
_COMPARED_AT_ONCE = 1024


def fingerprint(samples: Array) -> Array:
    """Rank the curvature at points spread over (sample, channel), and return it as a unit vector.

    Curvature is close to independent from point to point, so different recordings correlate near 0.
    Ranks are blind to scale and to single artefacts. A mostly flat recording gives all zeros.
    """
    points = np.linspace(1, len(samples) - 2, _POINTS).astype(int)
    before, here, after = (samples[points + step].astype(float) for step in (-1, 0, 1))
    curvature = np.abs(before - 2 * here + after).sum(axis=1)
    ranks = np.zeros(_POINTS, np.float32)
    curved = curvature > 0  # Flat spans, which any two files may share, count for nothing.
    if curved.sum() < _FEWEST_POINTS:
        return ranks
    ranks[curved] = curvature[curved].argsort().argsort() - (curved.sum() - 1) / 2
    return ranks / np.linalg.norm(ranks)


def hash_samples(recording: Recording) -> str:
    """Hash where the samples rise in a recording's middle, or return "" if that is mostly flat.

    A new header, unit, lossless format or order of channels leaves the hash as it is.
    """
    rises = np.diff(recording.excerpt(_HASHED_S)) > 0
    if rises.sum() < _POINTS:
        return ""
    return hash_text(b"".join(sorted(np.packbits(row).tobytes() for row in rises)), 32)


def find_duplicates(
    fingerprints: Sequence[Array], lengths: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Yield the positions (original, copy) for each recording that repeats an earlier one."""
    by_length = defaultdict(list)
    for number, length in enumerate(lengths):
        by_length[length].append(number)
    for numbers in by_length.values():
        vectors = np.stack([fingerprints[number] for number in numbers])
        for start in range(0, len(vectors), _COMPARED_AT_ONCE):
            alike = vectors[start : start + _COMPARED_AT_ONCE] @ vectors.T > _SAME_CORRELATION
            for row, first in enumerate(alike.argmax(axis=1), start):
                if first < row and alike[row - start, first]:
                    yield numbers[first], numbers[row]
