"""Lab Streaming Layer: reading EEG and markers, and publishing answers and commands."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, format_list
from eegloom.model.live.session import LiveAnswer
from eegloom.model.live.source import Arrival, Description, Marker
from eegloom.recordings.events.codes import plain_code
from eegloom.recordings.units import microvolts_per

try:
    import pylsl
    from pylsl.util import LostError
    from pylsl.util import TimeoutError as LslTimeoutError
except ImportError as error:
    raise EegloomError("Lab Streaming Layer needs pylsl: pip install 'eegloom[live]'.") from error

_COMMANDS_TYPE = "Commands"
_SEARCH_S = 0.5
_OPEN_S = 2
_WAIT_S = 0.05
_MOST_SAMPLES = 8192
_OTHER_CLOCK_S = 3600


@dataclass(frozen=True)
class StreamOptions:
    """What the user says of the streams, where their own descriptions are not enough."""

    stream: str | None = None
    markers: str | None = None
    channels: Sequence[str] = ()
    unit: str | None = None


class LslSource:
    """One stream of EEG and any streams of markers. Each may come late, or come back."""

    def __init__(self, options: StreamOptions, deadline: float) -> None:
        self._options, self._resolver = options, pylsl.ContinuousResolver()
        self._markers: dict[str, pylsl.StreamInlet] = {}
        self._clock_shift_s: float | None = None
        log.info("Waiting for %s.", options.stream or "a stream of the type EEG")
        self._inlet: pylsl.StreamInlet | None = None
        while not self._inlet:
            if time.monotonic() > deadline:
                names = format_list(each.name() for each in self._resolver.results()) or "none"
                raise EegloomError(f"No such stream came. The streams in reach are: {names}.")
            time.sleep(_SEARCH_S)
            if found := self._choose_eeg():
                self._inlet = _open(found)
        self._info = self._inlet.info(_OPEN_S)
        self.description, self._scales = _describe(self._info, options)
        self._searched = self._heard = -np.inf

    def now_s(self) -> float:
        return float(pylsl.local_clock()) + (self._clock_shift_s or 0)

    def __iter__(self) -> Iterator[Arrival]:
        while True:
            if time.monotonic() - self._searched > _SEARCH_S:
                self._search()
            samples, times_s = self._pull_samples()
            yield Arrival(samples.T * self._scales[:, None], times_s, self._pull_markers())

    def _choose_eeg(self) -> pylsl.StreamInfo | None:
        name, streams = self._options.stream, self._resolver.results()
        found = [
            each
            for each in streams
            if (name in (each.name(), each.source_id()) if name else each.type().upper() == "EEG")
        ]
        if len(found) > 1:
            listed = format_list(f"{each.name()} ({each.source_id()})" for each in found)
            raise EegloomError(f"These streams fit: {listed}. Give --stream one's name or id.")
        return found[0] if found else None

    def _search(self) -> None:
        """Open new streams of markers, and the EEG again if it has been silent."""
        streams, name = self._resolver.results(), self._options.markers
        for each in streams:
            is_markers = each.name() == name if name else each.type().lower().startswith("marker")
            if is_markers and each.uid() not in self._markers and (inlet := _open(each)):
                self._markers[each.uid()] = inlet
                log.info("Reading markers from %s.", each.name())
        origin = self._info.name(), self._info.hostname()
        same = [each for each in streams if (each.name(), each.hostname()) == origin]
        newest = max(same, key=lambda each: each.created_at(), default=None)
        is_silent = time.monotonic() - self._heard > _SEARCH_S
        is_other = newest and (not self._inlet or newest.created_at() > self._info.created_at())
        if is_silent and is_other and (inlet := _open(newest)):
            self._inlet, self._info = inlet, inlet.info(_OPEN_S)
            description, self._scales = _describe(self._info, self._options)
            if description != self.description:
                raise EegloomError(f"{origin[0]} came back with another rate or other channels.")
            log.info("%s has reconnected.", origin[0])
        self._searched = time.monotonic()

    def _pull_samples(self) -> tuple[np.ndarray, np.ndarray]:
        samples, times_s = np.empty((0, len(self._scales))), np.empty(0)
        if not self._inlet:
            time.sleep(_WAIT_S)
            return samples, times_s
        try:
            samples, times_s = self._inlet.pull_chunk(
                _WAIT_S, _MOST_SAMPLES, min_samples=1, as_numpy=True
            )
        except (LostError, LslTimeoutError):
            log.warning("%s is lost. Waiting for it to come back.", self.description.name)
            self._inlet = None
        if len(times_s):
            self._heard = time.monotonic()
            self._notice_clock(float(times_s[-1]))
        return samples, times_s

    def _notice_clock(self, time_s: float) -> None:
        """Some programs stamp their samples with the calendar's time, and not with LSL's."""
        if self._clock_shift_s is None:
            shift_s = time_s - pylsl.local_clock()
            self._clock_shift_s = shift_s if abs(shift_s) > _OTHER_CLOCK_S else 0
            if self._clock_shift_s:
                log.warning("The stream has its own clock, so delays count from its first samples.")

    def _pull_markers(self) -> list[Marker]:
        markers = []
        for uid, inlet in list(self._markers.items()):
            try:
                samples, times_s = inlet.pull_chunk(as_numpy=True)
            except (LostError, LslTimeoutError):
                del self._markers[uid]
                continue
            for (value, *_), time_s in zip(samples.tolist(), times_s.tolist(), strict=True):
                code = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
                markers.append(Marker(time_s, plain_code(code.strip())))
        return markers


class Publisher:
    """NAME-answers has a sample for each window, and NAME-commands one for each command."""

    def __init__(self, name: str, outputs: Sequence[str]) -> None:
        answers = pylsl.StreamInfo(f"{name}-answers", "Answers", len(outputs), 0, "float32", name)
        answers.set_channel_labels(list(outputs))
        commands = pylsl.StreamInfo(f"{name}-commands", _COMMANDS_TYPE, 1, 0, "string", name)
        self._answers, self._commands = pylsl.StreamOutlet(answers), pylsl.StreamOutlet(commands)
        log.info("Publishing %s-answers and %s-commands to the local network.", name, name)

    def __call__(self, answer: LiveAnswer) -> None:
        if answer.command:
            self._commands.push_sample([answer.command], answer.time_s)
        self._answers.push_sample(list(answer.values.values()), answer.time_s)


def _open(found: pylsl.StreamInfo) -> pylsl.StreamInlet | None:
    """Connect, with timestamps on this machine's clock. A stream that has just gone gives None."""
    inlet = pylsl.StreamInlet(found, recover=False, processing_flags=pylsl.proc_clocksync)
    with suppress(LostError, LslTimeoutError):
        inlet.info(_OPEN_S)
        inlet.time_correction(_OPEN_S)
        inlet.open_stream(_OPEN_S)
        return inlet
    return None


def _describe(info: pylsl.StreamInfo, options: StreamOptions) -> tuple[Description, np.ndarray]:
    """Also return the factor that takes each channel to microvolts."""
    name, count = info.name(), info.channel_count()
    if not info.nominal_srate() or info.channel_format() == pylsl.cf_string:
        raise EegloomError(f"{name} has no rate or no numbers, so it is no EEG. Name --stream.")
    labels = options.channels or info.get_channel_labels() or ()
    if len(labels) != count or not all(labels):
        raise EegloomError(f"{name} has {count} channels. Name them in order by --channels.")
    units = [options.unit or unit or "" for unit in info.get_channel_units() or [""] * count]
    if not any(map(microvolts_per, units)):
        log.warning(
            "%s states no unit of voltage, so uV is assumed. --unit can say otherwise.", name
        )
    scales = np.array([microvolts_per(unit) or 1 for unit in units])
    return Description(name, info.nominal_srate(), tuple(labels)), scales
