"""The trunks. Each gives views: modules from (window, channel, sample) to (window, feature)."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from eegloom.core.errors import EegloomError
from eegloom.embedder.covariance import Covariance
from eegloom.embedder.settings import EmbedderShape
from eegloom.embedder.spectrum import Amplitude, Bands, Correlation, Filtered
from eegloom.nn.batch_norm import SharedBatchNorm
from eegloom.nn.spectra import magnitude
from eegloom.tokenizer.config import TokenizerConfig
from eegloom.tokenizer.network import new_encoder

OwnTrunks = Mapping[str, Callable[[int], nn.Module]]
"""By name, what builds a view from the number of channels."""

_ENERGY_FLOOR = 1e-4
_ENVELOPE_BANDS = 8


class Patterns(nn.Module):
    """The log energy of learned patterns over electrodes and time."""

    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        self.patterns = nn.Sequential(
            nn.Conv1d(channels, filters, 16, stride=4, bias=False),
            SharedBatchNorm(filters),
            nn.Conv1d(filters, filters, 3, bias=False),
        )

    def forward(self, signals: Tensor) -> Tensor:
        # Differences, since slow drift holds most of the energy and says least.
        patterns: Tensor = self.patterns(signals.diff())
        return (patterns.float().square().mean(-1) + _ENERGY_FLOOR).log()


class Dynamics(nn.Module):
    """What spectra leave out: each wave's skew and peakedness, and how its bands wax and wane."""

    def __init__(self, channels: int, bands: Bands) -> None:
        super().__init__()
        self.bands, self.rows = bands, channels

    def forward(self, signals: Tensor) -> Tensor:
        envelopes = (magnitude(self.bands.spectra(signals)) @ self.bands.pooling + 1e-3).log()
        features = [3 * _centred(envelopes.mT).square().mean(-1).sqrt()]
        for wave in map(_centred, (signals, signals.diff())):
            power = (square := wave.square()).mean(-1, keepdim=True) + 1e-10
            features.append((square * wave).mean(-1, keepdim=True) / power**1.5)
            features.append(((square / power).square().mean(-1, keepdim=True) + 1e-3).log())
        return torch.cat(features, dim=-1).flatten(1)


def _centred(values: Tensor) -> Tensor:
    return values - values.mean(-1, keepdim=True)


class Encoded(nn.Module):
    """The pretrained encoder's output for each channel, averaged over the window."""

    electrodes: Tensor

    def __init__(self, config: TokenizerConfig, channels: tuple[str, ...], outputs: int) -> None:
        super().__init__()
        self.encoder = new_encoder(config)
        self.narrow = nn.Linear(config.shape.width, outputs)
        self.register_buffer("electrodes", config.electrode_rows(channels), persistent=False)

    def forward(self, signals: Tensor) -> Tensor:
        encoded = self.encoder(signals, self.electrodes)
        return torch.flatten(self.narrow(encoded.mean(2)).float(), 1)


def build_views(
    shape: EmbedderShape, channels: tuple[str, ...], tokenizer: TokenizerConfig, own: OwnTrunks
) -> dict[str, nn.Module]:
    count, views = len(channels), dict[str, nn.Module]()
    rate_hz = tokenizer.preprocess.rate_hz
    if "time" in shape.trunks:
        views["time"] = Patterns(count, shape.time_filters)
        views["dynamics"] = Dynamics(count, Bands(_ENVELOPE_BANDS, shape.highest_hz, rate_hz))
    if "spectrum" in shape.trunks:
        bands = Bands(shape.bands, shape.highest_hz, rate_hz)
        views["spectrum"] = Filtered(count, shape.spatial_filters, bands)
        views["amplitude"] = Amplitude(count, bands)
        views["covariance"] = Covariance(count, shape.highest_hz, rate_hz)
        if shape.phase:
            views["phase"] = Filtered(count, shape.spatial_filters, bands, phase_only=True)
        if count > 1:
            views["correlation"] = Correlation(
                count, Bands(shape.correlation_bands, shape.highest_hz, rate_hz)
            )
    if "tokenizer" in shape.trunks:
        views["tokenizer"] = Encoded(tokenizer, channels, shape.tokenizer_outputs)
    for name in own.keys() & views.keys():
        raise EegloomError(f"The embedder has a view named '{name}' already. Rename your trunk.")
    if not (views := views | {name: build(count) for name, build in own.items()}):
        raise EegloomError("embedder.trunks is empty. Name time, spectrum or tokenizer.")
    return views


def required(names: Sequence[str], given: OwnTrunks) -> OwnTrunks:
    if missing := [name for name in names if name not in given]:
        raise EegloomError(
            f"This model was trained with trunks of its own ({', '.join(missing)}), and a model "
            "stores no code. Pass them: eegloom.load(MODEL, trunks={NAME: CLASS})."
        )
    return {name: given[name] for name in names}
