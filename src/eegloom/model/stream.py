"""Applying a model to samples as they arrive."""

import heapq
import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.model.calibration import count_unlabelled_needed
from eegloom.model.engines import EmbedderRunner
from eegloom.model.results import Embeddings
from eegloom.model.stream_commands import CuedCommands, FreeCommands, Window
from eegloom.model.window_embedder import WindowEmbedder
from eegloom.preprocessing.inputs.sources import ArrayInfo
from eegloom.preprocessing.live import LiveSignal
from eegloom.preprocessing.other_caps import map_channels
from eegloom.preprocessing.sample_clock import SampleClock
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.targets.classes.neighbours import find_followers
from eegloom.targets.decision import Answers

_NAME = "The stream"
_MAX_MARK_DELAY_S = 10
_MOST_LOST_SHARE = 0.1
_FILLED_WINDOWS = 1.5
_REMEMBERED_WINDOWS = 32
_ADAPTING_WINDOWS = 500
_WINDOWS_BEFORE_COMPARING = 20


class Stream:
    """Online inference on chunks of samples as they arrive. `Model.stream` makes one.

    Times are in seconds from the first sample that was pushed, or those of its timestamps. A
    window's result depends on no sample after its end, nor on how the samples were split into
    chunks.
    """

    def __init__(
        self,
        runner: EmbedderRunner,
        settings: PreprocessSettings,
        array_info: ArrayInfo,
        *,
        events: bool,
        simulated: bool,
        adapt: bool = False,
    ) -> None:
        if adapt:
            runner.check_can_calibrate(labelled=False)
        self._adapt, self._rule = adapt, runner.decision.rule
        self._usable: deque[Array] = deque(maxlen=_ADAPTING_WINDOWS)
        self._runner, self._settings = runner, settings
        self._fingerprint = runner.fingerprint(settings)
        self._events, self._simulated = events, simulated
        config = runner.embedder.config
        with prefix_errors(_NAME):
            self._signal = signal = LiveSignal(settings, array_info)
            self._channel_map = map_channels(
                _NAME, config.channels, config.positions, signal.recording, signal.montage
            )
        self._reader = WindowEmbedder(runner, settings, self._channel_map, _NAME)
        self._clock = SampleClock(signal.rate_hz, _FILLED_WINDOWS * settings.window_s)
        self._commands = self._choose_commands()
        self._marks: list[Window] = []
        self._trials = self._completed = 0
        self._recent: deque[tuple[float, Array]] = deque(maxlen=_REMEMBERED_WINDOWS)
        self.electrodes: dict[str, str] = {}
        """Whether each of the model's channels was good, bad or missing in the latest window."""

    @property
    def time_s(self) -> float:
        """The time of the next sample, in seconds."""
        return self._clock.time_of(self._position_s)

    def mark(self, onset_s: float, label: str = "") -> None:
        """Announce an event at `onset_s`. A later `push` returns its trial, with `label`.

        The event may be in the future, or in the past if its first window ended at most 10 s ago.
        With `preprocess.trial_s`, a trial has several windows, of which one gives its command.
        """
        if not self._events:
            raise EegloomError("Only a stream that was made with events=True takes events.")
        start_s, stopping = onset_s + self._settings.event_offset_s, self._rule.stopping_rule
        if not (math.isfinite(start_s) and self._clock.position_of(start_s) >= self._earliest_s):
            raise EegloomError(
                f"The trial of an event at {onset_s:g} s would start at {start_s:g} s, but the "
                f"stream holds samples from {self._clock.time_of(self._earliest_s):g} s on. Times "
                f"count from its first sample or by its timestamps, and it is now at "
                f"{self.time_s:g} s."
            )
        self._trials += 1
        for step in range(stopping.windows if stopping else 1):
            later_s = step * stopping.stride_s if stopping else 0
            heapq.heappush(self._marks, Window(start_s + later_s, str(label), self._trials, step))

    def push(self, chunk: ArrayLike, timestamps: ArrayLike | None = None) -> Embeddings:
        """Take a (channel, sample) chunk of any length, and embed the windows that it completes.

        The result has no rows if the chunk completes no window.

        Args:
            chunk: The samples.
            timestamps: Each sample's time in seconds. All the stream's times are then on that
                clock, so that lost samples shift nothing. A window that lacks over a tenth of its
                samples gets no answer.
        """
        window_s, times_s = (
            self._settings.window_s,
            None if timestamps is None else np.asarray(timestamps, float),
        )
        with prefix_errors(_NAME):
            self._signal.append(
                self._clock.fill_gaps(self._signal.check(np.asarray(chunk)), times_s)
            )
            earlier, windows = self._completed, list(self._complete_windows())
            start_s, unflagged = [window.start_s for window in windows], list[bool]()
            lost = np.array([self._clock.lost_share(at_s, at_s + window_s) for at_s in start_s])
            shifts_s = [
                self._clock.time_of(at_s + window_s) - (at_s + window_s) for at_s in start_s
            ]
            try:
                read = self._reader.embed(self._cut_windows(start_s, unflagged), len(start_s))
            finally:
                self._signal.forget_before(self._earliest_s)
                self._clock.forget_before(self._earliest_s)
        if earlier < _WINDOWS_BEFORE_COMPARING <= self._completed:
            self._reader.warn_if_unlike_training()
        answers = self._answer(start_s, read.for_decision * (lost <= _MOST_LOST_SHARE)[:, None])
        if windows:
            states = np.where(read.quality.bad[-1], "bad", "good")
            states = np.where(self._channel_map.present, states, "missing").tolist()
            self.electrodes = dict(zip(self._runner.embedder.config.channels, states, strict=True))
        return Embeddings(
            embeddings=read.vectors,
            start_s=np.add(start_s, shifts_s),
            clean=np.array(unflagged, bool) & read.quality.is_intact,
            labels=np.array([window.label for window in windows], str),
            simulated=self._simulated,
            model=self._fingerprint,
            commands=self._commands.decide(windows, np.asarray(answers.probabilities))
            if self._commands
            else None,
            **answers._asdict(),
        )

    def _choose_commands(self) -> FreeCommands | CuedCommands | None:
        rule, classes = self._rule, self._rule.class_names
        if self._events:
            return CuedCommands(rule.stopping_rule, classes) if rule.stopping_rule else None
        if rule.event_rule and rule.event_rule.fits(self._settings):
            return FreeCommands(rule.event_rule, classes, self._settings.window_s)
        return None

    def _cut_windows(self, start_s: list[float], unflagged: list[bool]) -> Iterator[Array]:
        """Yield each window as a batch of one, and append to `unflagged` whether it has no flag."""
        for time_s in start_s:
            window, flagged = self._signal.cut_window(time_s)
            unflagged.append(not flagged[self._channel_map.columns].any())
            yield self._channel_map.apply(window)[None]

    @property
    def _position_s(self) -> float:
        return self._signal.received / self._signal.rate_hz

    @property
    def _earliest_s(self) -> float:
        """The first position at which a window can still start."""
        return max(0, self._position_s - self._settings.window_s - _MAX_MARK_DELAY_S)

    def _complete_windows(self) -> Iterator[Window]:
        """Yield, once each, the windows whose samples have all come. They start at positions."""
        while (window := self._next_window()) and self._signal.has_window(window.start_s):
            if self._events:
                heapq.heappop(self._marks)
            if window.start_s >= 0:  # A mark may have come before the first timestamp.
                self._completed += 1
                yield window

    def _next_window(self) -> Window | None:
        rate_hz = self._settings.rate_hz
        if not self._events:
            return Window(self._completed * self._settings.stride_samples / rate_hz)
        if not self._marks:
            return None
        position_s = self._clock.position_of(self._marks[0].start_s)
        return self._marks[0]._replace(start_s=round(position_s * rate_hz) / rate_hz)

    def _answer(self, start_s: list[float], vectors: Array) -> Answers:
        """Answer the new windows. Adaptation, and smoothing over neighbours, use no later ones."""
        answers = self._rule.answer(vectors)
        if not (self._rule.uses_neighbours or self._adapt):
            return answers
        for row, (time_s, vector) in enumerate(zip(start_s, vectors, strict=True)):
            if self._adapt and vector.any():
                self._adapt_to(vector)
            self._recent.append((time_s, vector))
            times_s, recent = map(np.array, zip(*self._recent, strict=True))
            latest = self._rule.answer(recent, find_followers(times_s, self._settings.window_s))
            for column, values in zip(answers, latest, strict=True):
                if isinstance(column, np.ndarray):
                    column[row] = np.asarray(values)[-1]
        return answers

    def _adapt_to(self, vector: Array) -> None:
        self._usable.append(vector)
        if len(self._usable) >= count_unlabelled_needed(self._rule):
            self._rule = self._rule.calibrate(np.array(self._usable), None)
