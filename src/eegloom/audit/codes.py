"""What first-level codes stand for, and what they give away."""

from dataclasses import dataclass

import numpy as np
import torch

from eegloom.audit.fidelity import batches
from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.recordings.channels import modern_name
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hardware import device_of

_SHUFFLES = 5
_MAX_CLASSES = 50
_NEAR_COSINE = 0.99


@dataclass(frozen=True)
class Patches:
    """The first three arrays are (patch,)."""

    codes: Array
    windows: Array
    electrodes: Array
    """Positions in `names`."""
    names: list[str]
    spectra: Array
    """(code, bin): the mean standardised amplitude of each code's patches."""


@torch.no_grad()
def coded_patches(tokenizer: Tokenizer, corpus: Corpus) -> Patches:
    config, device = tokenizer.config, device_of(tokenizer)
    names = sorted({name for entry in corpus.entries for name in entry.channels})
    spectra, parts = torch.zeros(config.shape.codes, config.bins), []
    for signals, channels, windows in batches(corpus):
        rows = config.electrode_rows(channels).to(device)
        codes = tokenizer.first_level(signals.to(device), rows).cpu()
        amplitude = config.amplitude(signals)
        spectra.index_add_(0, codes.flatten(), amplitude.flatten(0, 2))
        electrodes = np.array([names.index(modern_name(name)) for name in channels])
        columns = np.broadcast_arrays(codes.numpy(), windows[:, None, None], electrodes[:, None])
        parts.append([column.ravel() for column in columns])
    all_codes, all_windows, all_electrodes = np.concatenate(parts, axis=1)
    counts = np.bincount(all_codes, minlength=len(spectra)).clip(min=1)
    return Patches(all_codes, all_windows, all_electrodes, names, spectra.numpy() / counts[:, None])


def revealed(patches: Patches, corpus: Corpus) -> dict[str, dict[str, float]]:
    """Bits that one code tells. A count from a sample overstates them, and by the shuffled bits."""
    random = np.random.default_rng(0)
    shuffled = [random.permutation(patches.electrodes) for _ in range(_SHUFFLES)]
    found = {"electrode": _against_control(patches.codes, patches.electrodes, shuffled)}
    for column, labels in corpus.columns().items():
        numbers = np.unique(labels, return_inverse=True)[1]
        if column == "subject" or (
            0 < numbers.max() < _MAX_CLASSES and column not in ("recording", "start_s")
        ):
            # Whole windows are shuffled, since the patches of one are alike whatever their label.
            shuffled = [random.permutation(numbers)[patches.windows] for _ in range(_SHUFFLES)]
            found[column] = _against_control(patches.codes, numbers[patches.windows], shuffled)
    return found


def mutual_information(first: Array, second: Array) -> float:
    """In bits, between two arrays of whole numbers."""
    return _entropy(first) + _entropy(second) - _entropy(first * (second.max() + 1) + second)


def near_duplicates(codes: Array) -> int:
    """How many of (code, width) lie next to another, relative to their lengths."""
    squares, count = (codes**2).sum(1), 0
    for start in range(0, len(codes), 512):
        own = slice(start, start + 512)
        likeness = 2 * codes[own] @ codes.T / (squares[own, None] + squares + 1e-20)
        np.fill_diagonal(likeness[:, start:], 0)
        count += int((likeness.max(axis=1) > _NEAR_COSINE).sum())
    return count


def _against_control(codes: Array, values: Array, shuffled: list[Array]) -> dict[str, float]:
    control = float(np.mean([mutual_information(codes, own) for own in shuffled]))
    return {
        "bits": mutual_information(codes, values),
        "shuffled_bits": control,
        "most_bits": _entropy(values),
    }


def _entropy(values: Array) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(shares @ np.log2(1 / shares))
