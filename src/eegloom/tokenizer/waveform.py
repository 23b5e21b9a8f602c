"""The levels after the first, which keep the waveform.

Neighbouring electrodes carry nearly the same wave, and coding each alone spends most bits saying it
again. So these levels code a second of all electrodes together:

1. A DCT over time, and for each frequency the principal axes over electrodes.
2. Each coefficient's expected variance: from training, refined by the first level's codes, and by
   one code for the second's gain and up to two for its balance of bands.
3. The strongest coefficients are dealt out evenly to the other codes, which share one codebook.

It is fitted in closed form and by k-means, and runs on the CPU. Whatever decides which coefficient
goes where is in float64, so that tokens made on one machine decode on another.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import fft
from torch import nn

from eegloom.core.arrays import Array
from eegloom.tokenizer.config import TokenizerConfig
from eegloom.tokenizer.kmeans import kmeans, nearest

_BAND_EDGES_HZ = (2, 4, 7, 9, 11, 13, 17, 23, 31)
_RANK_EDGES = (1, 4, 10)
_CELLS = (len(_BAND_EDGES_HZ) + 1) * (len(_RANK_EDGES) + 1)
_BALANCE_CODES = 2
_LOG_GAIN_LIMIT = 16
_PRIOR_PATCHES = 20
_MAX_VECTORS = 150_000


@dataclass(frozen=True)
class Sample:
    """Seconds of one montage."""

    patches: Array
    """(second, channel, sample)"""
    first_level: Array
    """(second, channel)"""
    rows: Array
    """(channel,) in the table of electrodes."""


class WaveformCoder(nn.Module):
    def __init__(self, config: TokenizerConfig) -> None:
        super().__init__()
        rate_hz, shape, rows = config.preprocess.rate_hz, config.shape, len(config.electrodes) + 1
        self.levels = shape.levels - 1
        width = min(max(1, round(0.8 * np.log2(shape.codes))), rate_hz // self.levels)
        self.register_buffer("covariance", torch.zeros(rate_hz, rows, rows))
        self.register_buffer("envelopes", torch.zeros(shape.codes, rate_hz))
        self.register_buffer("balances", torch.zeros(_BALANCE_CODES, shape.codes, _CELLS))
        self.register_buffer("codes", torch.zeros(shape.codes, width))

    def encode(self, sample: Sample) -> Array:
        """Return (second, channel, level)."""
        plan = _Plan(self, sample.rows)
        coefficients, variances = plan.analysed(sample)
        side = plan.side_codes(coefficients, variances)
        _, values, weights = plan.vectors(plan.refined(variances, side), coefficients)
        rest = (
            nearest(values, weights / weights[:, :1], plan.codes).reshape(len(side), -1)
            if len(values)
            else side[:, :0]
        )
        return np.hstack([side, rest]).reshape(len(side), self.levels, -1).swapaxes(1, 2)

    def decode(self, tokens: Array, rows: Array) -> Array:
        """(second, channel, level), with the first level too, to (second, channel, sample)."""
        plan, own = _Plan(self, rows), tokens[..., 1:].swapaxes(1, 2).reshape(len(tokens), -1)
        side, rest = np.split(own, [plan.sides], axis=1)
        variances = plan.refined(plan.expected(tokens[..., 0]), side)
        coefficients = np.zeros_like(variances)
        order, _, weights = plan.vectors(variances, coefficients)
        values = plan.codes[rest.ravel()] * np.sqrt(weights)
        np.put_along_axis(coefficients, order, values.reshape(order.shape), axis=1)
        return plan.synthesise(coefficients * (side[:, :1] > 0))  # The lowest gain is silence.

    def fit(self, samples: Sequence[Sample]) -> None:
        """Each part is fitted on what the parts before it leave."""
        self._fit_statistics(samples)
        for number in range(_BALANCE_CODES):
            residuals, weights = [], []
            for sample in samples:
                plan = _Plan(self, sample.rows)
                coefficients, variances = plan.analysed(sample)
                side = plan.side_codes(coefficients, variances)[:, : number + 1]
                alive = side[:, 0] > 0
                residuals.append(
                    (plan.log_gains(coefficients, variances) - plan.gains_of(side))[alive]
                )
                weights.append(np.tile(plan.cell_weights, (alive.sum(), 1)))
            centres = kmeans(
                np.concatenate(residuals), np.concatenate(weights), len(self.array("codes")), 5
            )
            self.array("balances")[number] = centres

        vectors = []
        for sample in samples:
            plan = _Plan(self, sample.rows)
            coefficients, variances = plan.analysed(sample)
            refined = plan.refined(variances, plan.side_codes(coefficients, variances))
            _, values, variances = plan.vectors(refined, coefficients)
            vectors.append(np.stack([values, variances / variances[:, -1:]], dtype=np.float32))
        values, weights = np.concatenate(vectors, axis=1)
        if len(values):
            kept = np.random.default_rng(0).permutation(len(values))[:_MAX_VECTORS]
            self.array("codes")[:] = kmeans(
                values[kept], weights[kept].clip(max=1e4), len(self.array("codes")), 25
            )

    def array(self, name: str) -> Array:
        return np.asarray(self.get_buffer(name).cpu().numpy())

    def _fit_statistics(self, samples: Sequence[Sample]) -> None:
        covariance, envelopes = self.array("covariance"), self.array("envelopes")
        pairs, even = np.zeros(covariance.shape[1:]), []
        for sample in samples:
            spectra = fft.dct(sample.patches, norm="ortho")
            # Each second counts alike, however large its artefacts.
            even.append(spectra / (np.sqrt((spectra**2).mean((1, 2), keepdims=True)) + 1e-9))
            by_frequency, rows = even[-1].transpose(2, 1, 0), sample.rows
            covariance[:, rows[:, None], rows] += by_frequency @ by_frequency.swapaxes(1, 2)
            pairs[rows[:, None], rows] += len(spectra)
        covariance /= np.maximum(pairs, 1)
        seen = np.flatnonzero(pairs.diagonal())
        unseen = np.flatnonzero(pairs.diagonal() == 0)
        covariance[:, unseen, unseen] = covariance[:, seen, seen].mean(axis=1, keepdims=True)

        counts = np.full(len(envelopes), _PRIOR_PATCHES)
        ratios = np.full(envelopes.shape, 1.0 * _PRIOR_PATCHES)
        for sample, spectra in zip(samples, even, strict=True):
            usual = covariance[:, sample.rows, sample.rows].T + 1e-9
            np.add.at(ratios, sample.first_level, spectra**2 / usual)
            np.add.at(counts, sample.first_level, 1)
        envelopes[:] = np.log(ratios / counts[:, None])


class _Plan:
    """The coder for one montage. Coefficients and variances are (second, frequency x axis)."""

    def __init__(self, coder: WaveformCoder, rows: Array) -> None:
        self.codes, self.balances, self.envelopes = map(
            coder.array, ("codes", "balances", "envelopes")
        )
        tokens = coder.levels * len(rows)
        self.sides = 1 + min(_BALANCE_CODES, tokens // 8)
        self.groups = tokens - self.sides

        covariance = coder.array("covariance")[:, rows[:, None], rows].astype(float)
        # Two unknown electrodes share a row, but are not the same.
        covariance *= (rows[:, None] != rows) | np.eye(len(rows), dtype=bool)
        # Unequal noise keeps all axes apart, and a fixed sign makes each unique.
        level = covariance.diagonal(axis1=1, axis2=2).mean(1)[:, None, None] + 1e-9
        variances, axes = np.linalg.eigh(
            covariance + level * np.diag(np.linspace(1e-3, 2e-3, len(rows)))
        )
        self.axes = axes * np.sign(np.sqrt(np.arange(2, len(rows) + 2)) @ axes)[:, None]
        self.variances = np.maximum(variances, 1e-3 * level[..., 0])

        bands = np.searchsorted(_BAND_EDGES_HZ, np.arange(len(axes)) / 2, side="right")
        ranks = np.searchsorted(_RANK_EDGES, np.arange(len(rows))[::-1], side="right")
        self.cells = (bands[:, None] * (len(_RANK_EDGES) + 1) + ranks).ravel()
        # A coefficient too weak to be coded has less say in its cell's gain.
        weakest = np.sort(self.variances, axis=None)[-max(1, self.groups * self.codes.shape[1])]
        says = np.eye(_CELLS)[self.cells] * self.variances.reshape(-1, 1).clip(max=weakest)
        self.pooling = says / np.maximum(says.sum(0), 1e-30)
        self.cell_weights = says.sum(0) / says.sum()
        self.gain_steps = np.linspace(-_LOG_GAIN_LIMIT, _LOG_GAIN_LIMIT / 2, len(self.codes))

    def analysed(self, sample: Sample) -> tuple[Array, Array]:
        """Its coefficients, and their expected variances."""
        by_frequency = fft.dct(sample.patches.astype(float), norm="ortho").transpose(2, 0, 1)
        coefficients = (by_frequency @ self.axes).swapaxes(0, 1).reshape(len(sample.patches), -1)
        return coefficients, self.expected(sample.first_level)

    def synthesise(self, coefficients: Array) -> Array:
        by_frequency = coefficients.reshape(len(coefficients), *self.variances.shape).swapaxes(0, 1)
        spectra = (by_frequency @ self.axes.swapaxes(1, 2)).transpose(1, 2, 0)
        return np.asarray(fft.idct(spectra, norm="ortho"), np.float32)

    def expected(self, first_level: Array) -> Array:
        """A first-level code says most about the strongest axes."""
        shifts = self.envelopes[first_level].astype(float).transpose(2, 0, 1) @ self.axes**2
        trust = (self.variances / self.variances[:, -1:]) ** 0.15
        return np.asarray(
            (self.variances * np.exp(shifts.swapaxes(0, 1) * trust)).reshape(len(first_level), -1)
        )

    def log_gains(self, coefficients: Array, variances: Array) -> Array:
        """(second, cell)"""
        return np.asarray(np.log((coefficients**2 / variances) @ self.pooling + 1e-12))

    def side_codes(self, coefficients: Array, variances: Array) -> Array:
        """(second, code): the gain, then the balances."""
        wanted = self.log_gains(coefficients, variances)
        side = np.abs((wanted @ self.cell_weights)[:, None] - self.gain_steps).argmin(1)[:, None]
        for balances in self.balances[: self.sides - 1]:
            side = np.c_[side, nearest(wanted - self.gains_of(side), self.cell_weights, balances)]
        return np.asarray(side)

    def gains_of(self, side: Array) -> Array:
        gains = np.repeat(self.gain_steps[side[:, :1]], _CELLS, axis=1)
        return np.asarray(
            gains + sum(self.balances[n][codes] for n, codes in enumerate(side.T[1:]))
        )

    def refined(self, variances: Array, side: Array) -> Array:
        return np.asarray(variances * np.exp(self.gains_of(side))[:, self.cells])

    def vectors(self, variances: Array, coefficients: Array) -> tuple[Array, Array, Array]:
        """Which coefficients each code takes, and as (vector, width) their sizes and variances.

        They are dealt back and forth, strongest first, so that every code has as much to do.
        """
        width = self.codes.shape[1]
        order = np.argsort(-variances, axis=1, kind="stable")[:, : self.groups * width]
        order = order.reshape(len(order), width, self.groups).copy()
        order[:, 1::2] = order[:, 1::2, ::-1]
        order = order.swapaxes(1, 2).reshape(len(order), width * self.groups)
        values, weights = (
            np.take_along_axis(v, order, 1).reshape(-1, width) for v in (coefficients, variances)
        )
        return order, values / np.sqrt(weights), weights
