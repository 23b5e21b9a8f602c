"""Applying to a corpus the channel mapping, quality checks and cleaning that new files get."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array, Network
from eegloom.preprocessing.other_caps import ChannelMap
from eegloom.preprocessing.quality.limits import QualityLimits
from eegloom.preprocessing.settings import PreprocessSettings


class Screen(NamedTuple):
    maps: Sequence[ChannelMap]
    """How each recording of the corpus gives the model's channels."""
    limits: QualityLimits

    def clear_bad_signal(
        self, signals: Array, recordings: Array, settings: PreprocessSettings
    ) -> None:
        """Set the bad channels and the unusable windows of (window, channel, sample) to 0."""
        present = np.array([self.maps[number].present for number in recordings])
        bad, usable = self.limits.judge(signals, settings, present)
        signals[bad | ~usable[:, None]] = 0


class Cleaning(NamedTuple):
    """A model's corrections, from the channels that it `reads` to those that it `gives`."""

    reads: tuple[str, ...]
    gives: tuple[str, ...]
    apply: Network
