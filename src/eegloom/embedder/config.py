"""What a saved embedder says of itself."""

from dataclasses import replace
from typing import ClassVar

from eegloom.core.provenance import Provenance
from eegloom.core.storage import Stored
from eegloom.corpus.filtering import Filter
from eegloom.corpus.resemblance import SignalProfile
from eegloom.corpus.settings import PreprocessSettings
from eegloom.embedder.selection import WindowLimits
from eegloom.embedder.trunks import TrunkConfig
from eegloom.nn.signal import Position, SignalInfo
from eegloom.targets import TARGETS, TargetKind
from eegloom.targets.base import Target


class EmbedderConfig(Stored):
    FORMAT: ClassVar[str] = "embedder"
    VERSION: ClassVar[int] = 2

    preprocess: PreprocessSettings
    channels: tuple[str, ...]
    positions: dict[str, Position]
    """Where each electrode lay in training."""
    trunks: TrunkConfig
    target_kind: TargetKind
    label: str
    enrol_by: str
    classes: int
    """How many values the label had in training or, for a value, how many strata."""
    rare_events: bool = False
    readout: str
    """One of `READOUTS`."""
    reads_all_frequencies: bool = False
    """The trunks of format version 1 also read what preprocessing filtered out."""
    limits: WindowLimits
    profile: SignalProfile | None = None
    """A model of format version 1 has none."""
    provenance: Provenance
    provenance_before_refit: Provenance | None = None

    @property
    def signal(self) -> SignalInfo:
        settings = self.preprocess
        signal = SignalInfo(
            settings.rate_hz,
            settings.window_samples,
            self.channels,
            self.positions,
            settings.scale_uv,
            baseline_corrected=settings.baseline_s is not None,
        )
        return signal if self.reads_all_frequencies else _limit_band(signal, settings)

    @property
    def target(self) -> Target:
        return TARGETS[self.target_kind](self.label, self.enrol_by, self.rare_events)


def _limit_band(signal: SignalInfo, settings: PreprocessSettings) -> SignalInfo:
    """Keep the frequencies that every dataset's filter passes. Others would tell the dataset."""
    filters = [
        Filter.of(settings.rate_hz, settings.for_dataset(n)) for n in ["", *settings.datasets]
    ]
    lows_hz, highs_hz = zip(*(each.band_hz for each in filters), strict=True)
    mains_hz = sorted({hz for each in filters for hz in each.mains_hz})
    return replace(signal, band_hz=(max(lows_hz), min(highs_hz)), mains_hz=tuple(mains_hz))
