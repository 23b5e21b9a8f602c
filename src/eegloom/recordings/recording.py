"""What every reader returns."""

from dataclasses import dataclass, field

from eegloom.core.arrays import Array
from eegloom.recordings.channels import Montage


@dataclass(frozen=True)
class Segment:
    """A stretch with no gap. `microvolts` is (channel, sample), NaN where a value is missing."""

    start_s: float
    microvolts: Array


@dataclass(frozen=True)
class Recording:
    """The EEG channels of one file, in the order of `montage.channels`."""

    rate_hz: float
    montage: Montage
    segments: list[Segment] = field(repr=False)
    simulated: bool = False
