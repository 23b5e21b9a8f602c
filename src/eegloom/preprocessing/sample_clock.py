"""Relating a stream's timestamps to its count of samples, through jitter, drift and losses."""

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError

_NEARBY_S = 1
_MOST_JITTER_S = 0.5


class SampleClock:
    """A position is a count of samples, in seconds. A time is on the clock of the timestamps.

    Without timestamps, the two are the same.
    """

    def __init__(self, rate_hz: float, longest_fill_s: float) -> None:
        self._rate_hz, self._longest_fill = rate_hz, round(longest_fill_s * rate_hz)
        self._times_s, self._is_lost = np.empty(0), np.empty(0, bool)
        self._forgotten = 0
        self._is_stamped: bool | None = None

    def fill_gaps(self, chunk: Array, timestamps: Array | None) -> Array:
        """Return a (channel, sample) chunk with NaN in the place of lost samples.

        A long gap is shortened, since it only has to part the windows on its two sides.
        """
        self._check(chunk, timestamps)
        if timestamps is None or not len(timestamps):
            return chunk
        cuts, parts = np.flatnonzero(np.diff(timestamps) > 1.5 / self._rate_hz) + 1, []
        for samples, times_s in zip(
            np.split(chunk, cuts, 1), np.split(timestamps, cuts), strict=True
        ):
            if lost := min(self._count_lost(times_s[0]), self._longest_fill):
                parts.append(np.full((len(chunk), lost), np.nan))
                self._extend(np.linspace(self._times_s[-1], times_s[0], lost + 2)[1:-1], True)
            parts.append(samples)
            self._extend(times_s, False)
        return np.hstack(parts)

    def position_of(self, time_s: float) -> float:
        """Return the position of a time. Within a gap, that counts back from the gap's end."""
        if not len(self._times_s):
            return time_s
        row = int(np.searchsorted(np.maximum.accumulate(self._times_s)[:-1], time_s))
        if self._is_lost[row]:
            row += int(self._is_lost[row:].argmin())
            before_s = min(self._times_s[row] - time_s, self._longest_fill / self._rate_hz)
            return float((self._forgotten + row) / self._rate_hz - before_s)
        return time_s - float(np.median(self._offsets_s(row)))

    def time_of(self, position_s: float) -> float:
        """Return the time of a position, by the sample before it."""
        if not len(self._times_s):
            return position_s
        row = np.clip(self._row_of(position_s) - 1, 0, len(self._times_s) - 1)
        return position_s + float(np.median(self._offsets_s(row)))

    def lost_share(self, start_s: float, stop_s: float) -> float:
        """Return the share of the samples between two positions that were lost."""
        is_lost = self._is_lost[max(0, self._row_of(start_s)) : self._row_of(stop_s)]
        return float(is_lost.mean()) if len(is_lost) else 0.0

    def forget_before(self, position_s: float) -> None:
        surplus = np.clip(self._row_of(position_s - _NEARBY_S), 0, len(self._times_s))
        self._times_s, self._is_lost = self._times_s[surplus:], self._is_lost[surplus:]
        self._forgotten += int(surplus)

    def _check(self, chunk: Array, timestamps: Array | None) -> None:
        if not chunk.size:
            return
        if self._is_stamped == (timestamps is None):
            raise EegloomError("give timestamps with every chunk, or with none")
        if timestamps is not None:
            if timestamps.shape != chunk.shape[1:] or not np.isfinite(timestamps).all():
                raise EegloomError(
                    f"the timestamps are {timestamps.shape}, but {chunk.shape[1]} samples need a "
                    "finite number each"
                )
            if (np.diff(np.append(self._times_s[-1:], timestamps)) < -_MOST_JITTER_S).any():
                raise EegloomError("the timestamps go back in time. Start a new stream")
        self._is_stamped = timestamps is not None

    def _count_lost(self, time_s: float) -> int:
        """A sample follows lost ones if it is later than the jitter of those before it explains."""
        if not len(self._times_s):
            return 0
        recent_s = self._offsets_s(len(self._times_s) - 1)
        offset_s = time_s - (self._forgotten + len(self._times_s)) / self._rate_hz
        if offset_s - recent_s.max() <= np.ptp(recent_s) + 0.5 / self._rate_hz:
            return 0
        return round(float(offset_s - np.median(recent_s)) * self._rate_hz)

    def _offsets_s(self, row: int) -> Array:
        """Return time minus position, for the unbroken samples of the second up to `row`."""
        rows = np.arange(max(0, row - round(_NEARBY_S * self._rate_hz)), row + 1)
        rows = rows[rows > rows[:-1][self._is_lost[rows[:-1]]].max(initial=-1)]
        return np.asarray(self._times_s[rows] - (self._forgotten + rows) / self._rate_hz)

    def _extend(self, times_s: Array, is_lost: bool) -> None:
        self._times_s = np.append(self._times_s, times_s)
        self._is_lost = np.append(self._is_lost, np.full(len(times_s), is_lost))

    def _row_of(self, position_s: float) -> int:
        return round(position_s * self._rate_hz) - self._forgotten
