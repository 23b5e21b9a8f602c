"""A file as its reader finds it. Samples stay on disk until they are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError

MAX_CHANNELS = 1024
MAX_DAYS = 31


@dataclass(frozen=True)
class Channel:
    label: str
    unit: str
    rate_hz: float
    unusable: str = ""
    """The file's own reason to leave it out."""


@dataclass(frozen=True)
class Segment:
    """A stretch with no gap."""

    start_s: float
    """On the clock, from the recording's start."""
    duration_s: float
    stored_s: float
    """Where it begins among the stored samples, which leave the gaps out."""

    @property
    def stop_s(self) -> float:
        return self.start_s + self.duration_s


@dataclass(frozen=True)
class Event:
    onset_s: float
    codes: tuple[str, ...]
    """Its name, and any others that it goes by."""
    duration_s: float = 0.0


@dataclass(frozen=True)
class Source:
    channels: Sequence[Channel]
    segments: Sequence[Segment]
    read: Callable[[Sequence[int], int, int], Array]
    """(rows of one rate, start, stop) to (row, sample), in each channel's own unit."""
    annotations: Sequence[Event] = ()
    triggers: Callable[[], list[Event]] = list
    """A function, since finding them takes a pass over the file."""
    first_sample: int = 0
    mains_hz: float | None = None
    simulated: bool = False


def check_size(channels: int, seconds: float) -> None:
    if not 0 < channels <= MAX_CHANNELS:
        raise EegloomError(f"it claims {channels} channels, but eegloom takes 1 to {MAX_CHANNELS}")
    if not 0 <= seconds <= MAX_DAYS * 86400:
        raise EegloomError(f"it claims to last {seconds:.3g} s, but the limit is {MAX_DAYS} days")
