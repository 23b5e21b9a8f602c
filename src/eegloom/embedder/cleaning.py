"""The corrections of `preprocess.clean`, which are the first layer of an embedder.

They are fitted once, on training windows without labels, and then read each window alone. So a
file, a stream and an ONNX export are cleaned alike. The usual ASR does not serve for that, as it
is fitted anew on each recording and carries a state from sample to sample.
"""

import copy
import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.corpus.screen import Cleaning
from eegloom.embedder.trunks.components import typical_covariance
from eegloom.nn.matrices import add_ridge, identity, inverse_square_root
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.electrodes.channels import is_near_the_eyes

_OCULAR_SOURCES = 3  # The eyes' dipole has a horizontal, a vertical and a radial part.
_OCULAR_HZ = 8
_KERNEL_S = 0.75  # A shorter filter would leave some of a blink, and a decoder would read that.
_STILL_SHARE = 0.95
_LOUD_QUANTILE = 0.9
_BLOCK_S = 0.25
_BURST_FACTOR = 10


class EyeRegression(nn.Module):
    """Subtract from each channel its regression on the eye channels' waves below 8 Hz.

    As in Gratton, Coles and Donchin (1983), Electroencephalography and Clinical Neurophysiology
    55:468. ICA serves worse here: fitted on many people at once, it often misses their gaze.
    """

    kernel: Tensor
    sources: Tensor
    """The (source, channel) filters that give the ocular signals."""
    patterns: Tensor
    """The (channel, source) regression weights."""

    def __init__(self, channels: Sequence[str], settings: PreprocessSettings) -> None:
        super().__init__()
        self.derivations = _derive_eog(channels, settings)
        self.register_buffer("sources", torch.zeros(_OCULAR_SOURCES, len(channels)))
        self.register_buffer("patterns", torch.zeros(len(channels), _OCULAR_SOURCES))
        reach = round(_KERNEL_S / 2 * settings.rate_hz)
        cycles = torch.arange(-reach, reach + 1) * _OCULAR_HZ / settings.rate_hz
        kernel = torch.sinc(2 * cycles) * torch.hann_window(len(cycles), periodic=False)
        self.register_buffer("kernel", (kernel / kernel.sum()).view(1, 1, -1), persistent=False)

    def fit(self, batches: Iterable[Tensor]) -> None:
        if not len(self.derivations):
            log.warning(
                "preprocess.clean has eyes, but that takes electrodes both beside the eyes and "
                "away from them, or preprocess.eye_channels. No eye movements are removed."
            )
            return
        centred = (signals - signals.mean(2, keepdim=True) for signals in batches)
        slow = torch.cat([self._low_pass(signals)[..., ::4].double() for signals in centred])
        amplitudes = slow.square().mean((1, 2), keepdim=True).sqrt().clamp(min=1e-12)
        damped = slow / amplitudes.clamp(min=amplitudes.quantile(_LOUD_QUANTILE))
        samples, derivations = damped.transpose(0, 1).flatten(1), self.derivations.double()
        axes = torch.linalg.eigh((derivations @ samples).cov().view(len(derivations), -1))[1]
        sources = axes[:, -_OCULAR_SOURCES:].T @ derivations
        # Where the eyes are still, EOG is mostly brain, which would bias the weights towards 0. So
        # they come from averages over each source's largest deflections.
        ocular = sources @ samples
        limits = ocular.abs().kthvalue(math.ceil(_STILL_SHARE * ocular.shape[1]), keepdim=True)[0]
        averages = samples @ (ocular.sign() * (ocular.abs() >= limits)).T
        self.sources[: len(sources)] = sources
        self.patterns[:, : len(sources)] = averages @ torch.linalg.pinv(sources @ averages, 1e-6)

    def forward(self, signals: Tensor) -> Tensor:
        return signals - self.patterns @ self._low_pass(self.sources @ signals)

    def _low_pass(self, signals: Tensor) -> Tensor:
        rows, reach = signals.shape[1], self.kernel.shape[2] // 2
        padded = F.pad(signals, (reach, reach), mode="replicate")
        return F.conv1d(padded, self.kernel.expand(rows, -1, -1), groups=rows)


class BurstRemoval(nn.Module):
    """Replace, in each half second, the spatial directions that are far louder than in training.

    This is artefact subspace reconstruction (ASR) with a smooth threshold, after Mullen et al.
    (2015), IEEE Transactions on Biomedical Engineering 62:2553.
    """

    whitening: Tensor
    """Whitens so that a direction at the threshold has unit variance."""
    colouring: Tensor
    """The inverse, with zeros for the channels that are not EEG."""

    def __init__(self, channels: Sequence[str], settings: PreprocessSettings) -> None:
        super().__init__()
        self.block = round(_BLOCK_S * settings.rate_hz)
        self.is_eeg = torch.tensor([name not in settings.other_channels for name in channels])
        for name in ("whitening", "colouring"):
            self.register_buffer(name, torch.zeros(len(channels), len(channels)))

    def fit(self, batches: Iterable[Tensor]) -> None:
        sample = [(s - s.mean(2, keepdim=True)) * self.is_eeg[:, None] for s in batches]
        typical = add_ridge(typical_covariance(signals @ signals.mT for signals in sample))
        whitening = inverse_square_root(typical)
        covariances = (self._covariances(self._cut(whitening @ signals)) for signals in sample)
        loudest = torch.cat([torch.linalg.eigvalsh(each)[..., -1] for each in covariances])
        whitening /= (_BURST_FACTOR * loudest.median()).clamp(min=1e-12).sqrt()
        self.whitening.copy_(whitening * self.is_eeg)
        self.colouring.copy_(torch.linalg.inv(whitening) * self.is_eeg[:, None])

    def forward(self, signals: Tensor) -> Tensor:
        blocks = self._cut(self.whitening @ (signals - signals.mean(2, keepdim=True)))
        covariances = self._covariances(blocks)
        unit = identity(covariances)
        removed = unit - inverse_square_root(unit + covariances @ covariances)
        fade = (torch.arange(self.block, device=signals.device) + 0.5) / self.block
        bursts = removed[:, :-1] @ blocks * (1 - fade) + removed[:, 1:] @ blocks * fade
        return signals - self.colouring @ bursts.transpose(1, 2).flatten(2)[..., : signals.shape[2]]

    def _cut(self, signals: Tensor) -> Tensor:
        """Map (window, channel, sample) to (window, block, channel, sample), padded with zeros."""
        count = math.ceil(signals.shape[2] / self.block)
        padded = F.pad(signals, (0, count * self.block - signals.shape[2]))
        return torch.unflatten(padded, 2, (count, self.block)).transpose(1, 2)

    def _covariances(self, blocks: Tensor) -> Tensor:
        """Return the (window, edge, channel, channel) covariances around the blocks' edges."""
        products = blocks @ blocks.mT
        padded = torch.cat([products[:, :1], products, products[:, -1:]], dim=1)
        return (padded[:, :-1] + padded[:, 1:]) / (2 * self.block)


class Cleaner(nn.Module):
    """Map (window, channel, sample) to the cleaned channels that the trunks read."""

    def __init__(self, channels: tuple[str, ...], settings: PreprocessSettings) -> None:
        super().__init__()
        self.reads, self.gives = channels, settings.without_eye_channels(channels)
        self.rows = [channels.index(name) for name in self.gives]
        self.eyes = EyeRegression(channels, settings) if "eyes" in settings.clean else None
        self.bursts = BurstRemoval(self.gives, settings) if "bursts" in settings.clean else None

    @torch.no_grad()
    def fit(self, batches: Iterable[Array]) -> None:
        if not (self.eyes or self.bursts):
            return
        sample = list(map(torch.from_numpy, batches))
        if self.eyes:
            self.eyes.fit(sample)
        if self.bursts:
            self.bursts.fit(map(self._remove_eyes, sample))

    def forward(self, signals: Tensor) -> Tensor:
        signals = self._remove_eyes(signals)
        return self.bursts.forward(signals) if self.bursts else signals

    def for_arrays(self) -> Cleaning | None:
        """Return the same corrections for arrays on the CPU, or None if there are none."""
        if not (self.eyes or self.bursts):
            return None
        return Cleaning(self.reads, self.gives, copy.deepcopy(self).cpu()._clean_array)

    def _clean_array(self, signals: Array) -> Array:
        return self.forward(torch.from_numpy(signals)).numpy()

    def _remove_eyes(self, signals: Tensor) -> Tensor:
        return self.eyes.forward(signals)[:, self.rows] if self.eyes else signals


def _derive_eog(channels: Sequence[str], settings: PreprocessSettings) -> Tensor:
    """Return the (derivation, channel) weights of the signals that record the eyes.

    A scalp electrode is taken against the mean of the others, lest what all share be removed.
    """
    is_eeg = torch.tensor([name not in settings.other_channels for name in channels])
    is_ocular = is_eeg & torch.tensor(list(map(is_near_the_eyes, channels)))
    if settings.eye_channels:
        is_ocular = torch.tensor(
            [n not in settings.without_eye_channels(channels) for n in channels]
        )
    others = (is_eeg & ~is_ocular).float()
    derivations = torch.eye(len(channels)) - torch.outer(is_eeg, others / others.sum())
    return derivations[is_ocular & others.any()]
