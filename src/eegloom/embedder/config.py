"""The config that is saved with an embedder's weights."""

import math
from dataclasses import replace
from typing import ClassVar

from eegloom.core.provenance import Provenance
from eegloom.core.storage import Stored
from eegloom.embedder.fitting.selection import WindowLimits
from eegloom.embedder.trunks import TrunkConfig
from eegloom.nn.signal import Position, SignalInfo, describe_signal
from eegloom.preprocessing.quality.limits import QualityLimits
from eegloom.preprocessing.quality.resemblance import SignalProfile
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.targets import TARGETS, TargetKind
from eegloom.targets.base import Target
from eegloom.targets.events.settings import DetectionSettings


class EmbedderConfig(Stored):
    FORMAT: ClassVar[str] = "embedder"
    VERSION: ClassVar[int] = 3

    preprocess: PreprocessSettings
    channels: tuple[str, ...]
    positions: dict[str, Position]
    """Where each electrode lay in training."""
    trunks: TrunkConfig
    target_kind: TargetKind
    label: str
    enrol_by: str
    detection: DetectionSettings = DetectionSettings()
    classes: int
    """How many values the label had in training or, for a value, how many strata."""
    rare_events: bool = False
    label_is_personal: bool = False
    """Whether each person had one label in training. Format version 3 began to record that."""
    readout: str
    """One of `READOUTS`."""
    reads_all_frequencies: bool = False
    """The trunks of format version 1 also read what preprocessing filtered out."""
    has_band_covariances: bool = False
    """A model of format version 1 has none."""
    limits: WindowLimits
    profile: SignalProfile | None = None
    """A model of format version 1 has none."""
    quality: QualityLimits | None
    """A model of format version 1 or 2 has none."""
    provenance: Provenance
    provenance_before_refit: Provenance | None = None

    @property
    def signal(self) -> SignalInfo:
        """What the trunks read."""
        channels = self.preprocess.without_eye_channels(self.channels)
        signal = describe_signal(self.preprocess, channels, self.positions)
        if self.reads_all_frequencies:
            return replace(signal, band_hz=(0, math.inf), mains_hz=())
        return signal

    @property
    def target(self) -> Target:
        return TARGETS[self.target_kind](
            self.label, self.enrol_by, self.rare_events, self.detection
        )
