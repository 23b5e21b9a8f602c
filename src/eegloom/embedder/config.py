"""What a saved embedder says of itself."""

from typing import ClassVar

from eegloom.core.provenance import Provenance
from eegloom.core.storage import Stored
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
    """How many values the label had in training."""
    limits: WindowLimits
    provenance: Provenance

    @property
    def signal(self) -> SignalInfo:
        settings = self.preprocess
        return SignalInfo(
            settings.rate_hz,
            settings.window_samples,
            self.channels,
            self.positions,
            settings.scale_uv,
        )

    @property
    def target(self) -> Target:
        return TARGETS[self.target_kind](self.label, self.enrol_by)
