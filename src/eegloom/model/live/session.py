"""Answering for what arrives, and only while it is fresh."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.model.bundle import Model
from eegloom.model.live.source import Arrival, LiveSource, Marker
from eegloom.model.results import Embeddings
from eegloom.model.stream import Stream
from eegloom.recordings.events.codes import plain_code

FLOWING = "Answering."

_WAITING = "Waiting for samples."
_STALLED = "The stream has stalled."
_LATE = "The samples are too late to act on."
_CALIBRATING = "Calibrating."
_STALL_S = 1.5
_KEPT_WINDOWS = 2


class LiveAnswer(NamedTuple):
    time_s: float
    """The end of the window."""
    answered: bool
    predicted: str | float
    values: dict[str, float]
    """Each class's probability, or the value. They are NaN if there is no answer."""
    command: str
    label: str
    """The class of a cued trial's marker."""


class Session:
    """One model on one source. `outputs` get each answer that is at most `max_delay_s` old."""

    def __init__(
        self,
        model: Model,
        source: LiveSource,
        outputs: Sequence[Callable[[LiveAnswer], None]],
        *,
        is_cued: bool,
        stride_s: float | None = None,
        calibration_s: float = 0,
        max_delay_s: float = 0.5,
    ) -> None:
        self._model, self._source, self._outputs = model, source, outputs
        self._is_cued, self._stride_s, self._max_delay_s = is_cued, stride_s, max_delay_s
        self._calibration_s, self._for_calibration = calibration_s, list[Arrival]()
        self._stream, self._heard_s = self._new_stream(), source.now_s()
        self.status = _WAITING

    @property
    def electrodes(self) -> dict[str, str]:
        return self._stream.electrodes

    def take(self, arrival: Arrival) -> None:
        now_s, (microvolts, times_s, markers) = self._source.now_s(), arrival
        if self._is_cued:
            self._mark(self._stream, markers)
        if self._calibration_s:
            self._for_calibration.append(arrival)
        if not len(times_s):
            if now_s - self._heard_s > _STALL_S and self.status != _WAITING:
                self._say(_STALLED)
            return
        self._heard_s, window_s = now_s, self._model.config.preprocess.window_s
        # No fresh window needs older samples, and computing on a backlog would only add to it.
        is_needed = now_s - times_s < self._max_delay_s + _KEPT_WINDOWS * window_s
        try:
            result = self._stream.push(microvolts[:, is_needed], times_s[is_needed])
        except EegloomError as error:
            self._say("The stream cannot be read.", str(error))
            self._stream = self._new_stream()
            return
        if self._calibration_s:
            self._calibrate_if_due(float(times_s[-1]))
        elif now_s - times_s[-1] > self._max_delay_s:
            self._say(_LATE, f"They are {now_s - times_s[-1]:.1f} s old (--max-delay).")
        else:
            self._publish(result)

    def _publish(self, result: Embeddings) -> None:
        window_s, column = self._model.config.preprocess.window_s, self._model.embedder.config.label
        assert result.predicted is not None
        for row, end_s in enumerate((result.start_s + window_s).tolist()):
            if self._source.now_s() - end_s > self._max_delay_s:
                self._say(_LATE, "An answer was dropped (--max-delay).")
                continue
            self._say(FLOWING)
            is_answered, predicted = bool(result.answered[row]), result.predicted[row].item()
            numbers = [predicted] if result.probabilities is None else result.probabilities[row]
            numbers = np.where(is_answered, numbers, np.nan).tolist()
            values = dict(zip(result.classes or [column], numbers, strict=True))
            command = "" if result.commands is None else str(result.commands[row])
            answer = LiveAnswer(
                end_s, is_answered, predicted, values, command, str(result.labels[row])
            )
            for output in self._outputs:
                output(answer)

    def _calibrate_if_due(self, time_s: float) -> None:
        """Calibrate on the first seconds, with the markers' classes if there are any."""
        self._say(_CALIBRATING)
        arrivals = self._for_calibration
        if time_s - next(a.times_s[0] for a in arrivals if len(a.times_s)) < self._calibration_s:
            return
        samples = (
            np.hstack([a.microvolts for a in arrivals]),
            np.hstack([a.times_s for a in arrivals]),
        )
        cued, free = self._open(events=True), self._open(events=False)
        labels = self._mark(cued, [marker for a in arrivals for marker in a.markers])
        is_labelled = not labels.isdisjoint(self._model.decision.rule.class_names)
        runs = [free.push(*samples)] if self._model.decision.rule.event_rule else []
        result = (cued if is_labelled else self._open(events=False)).push(*samples)
        self._model = self._model.calibrate(result, runs=runs, unlabelled=not is_labelled)
        log.info(
            "Calibrated on %d %slabelled windows.", result.answered.sum(), "un" * (not is_labelled)
        )
        self._calibration_s, self._for_calibration, self._stream = 0, [], self._new_stream()

    def _mark(self, stream: Stream, markers: Sequence[Marker]) -> set[str]:
        """Announce the markers that begin a trial, and return their classes."""
        events = self._model.config.preprocess.events
        classes = {plain_code(code): name for code, name in events.items()}
        cues = [marker for marker in markers if marker.code in classes or not classes]
        for time_s, code in cues:
            try:
                stream.mark(time_s, classes.get(code, code))
            except EegloomError as error:
                log.warning("The marker %s is left out. %s", code, error)
        return {classes.get(code, code) for _, code in cues}

    def _new_stream(self) -> Stream:
        return self._open(events=self._is_cued, stride_s=self._stride_s)

    def _open(self, *, events: bool, stride_s: float | None = None) -> Stream:
        _, rate_hz, channels = self._source.description
        return self._model.stream(
            rate_hz=rate_hz, channels=channels, events=events, stride_s=stride_s
        )

    def _say(self, status: str, detail: str = "") -> None:
        if status != self.status:
            self.status = status
            report = log.info if status in (FLOWING, _CALIBRATING) else log.warning
            report(f"{status} {detail}".strip())
