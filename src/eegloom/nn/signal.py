"""The description of a window, from which trunks and baselines are built."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Position = tuple[float, float, float]
"""Metres in MNE's head frame: to the right, to the front, and up."""


@dataclass(frozen=True)
class SignalInfo:
    """What a network may know of its input, which is (window, channel, sample)."""

    rate_hz: int
    samples: int
    """The length of a window."""
    channels: tuple[str, ...]
    """Standard names, such as Cz, or Fp1-F7 for a bipolar pair."""
    positions: Mapping[str, Position] = field(default_factory=dict)
    """Where each electrode lies. One whose place is unknown is absent."""
    scale_uv: float = 100.0
    """The microvolts that a value of 1 stands for."""
