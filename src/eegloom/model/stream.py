"""Applying a model to samples as they arrive."""

import heapq
import math
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.corpus.live import LiveSignal
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.sources import ArrayInfo
from eegloom.model.engines import EmbedderRunner, WindowReader
from eegloom.model.results import Embeddings
from eegloom.targets.decision import Answers
from eegloom.targets.neighbours import find_followers

_NAME = "The stream"
_MAX_MARK_DELAY_S = 10
_REMEMBERED_WINDOWS = 32
_WINDOWS_BEFORE_COMPARING = 20


class Stream:
    """A model that answers while a recording goes on. `Model.stream` makes one.

    Times are in seconds from the first sample that was pushed. A window's result depends on no
    sample after its end, nor on how the samples were split into chunks.
    """

    def __init__(
        self,
        runner: EmbedderRunner,
        settings: PreprocessSettings,
        array_info: ArrayInfo,
        *,
        events: bool,
        simulated: bool,
    ) -> None:
        self._runner, self._settings = runner, settings
        self._fingerprint = runner.fingerprint(settings)
        self._events, self._simulated = events, simulated
        config = runner.embedder.config
        with prefix_errors(_NAME):
            self._signal = LiveSignal(settings, array_info)
            self._found = self._signal.find_channels(_NAME, config.channels, config.positions)
        self._reader = WindowReader(runner, settings, _NAME)
        self._marks: list[tuple[float, str]] = []
        self._answered = 0
        self._recent: deque[tuple[float, Array]] = deque(maxlen=_REMEMBERED_WINDOWS)

    @property
    def time_s(self) -> float:
        """The time of the next sample."""
        return self._signal.received / self._signal.rate_hz

    def mark(self, onset_s: float, label: str = "") -> None:
        """Announce an event. The `push` that completes its trial returns that, with `label`.

        An event may lie ahead, or so far back that its trial ended up to 10 s ago.
        """
        if not self._events:
            raise EegloomError("Only a stream that was made with events=True takes events.")
        start_s = onset_s + self._settings.event_offset_s
        if not max(0, self._earliest_mark_s) <= start_s < math.inf:
            raise EegloomError(
                f"The trial of an event at {onset_s:g} s would start at {start_s:g} s, but the "
                f"stream holds samples from {max(0, self._earliest_mark_s):g} s on. Times count "
                f"from its first sample, and it is now at {self.time_s:g} s."
            )
        rate_hz = self._settings.rate_hz
        heapq.heappush(self._marks, (round(start_s * rate_hz) / rate_hz, str(label)))

    def push(self, chunk: ArrayLike) -> Embeddings:
        """Take (channel, sample) of any length, and return the windows that it completes.

        The result has no rows if it completes none.
        """
        start_s, labels, clean, vectors = [], [], [], []
        with prefix_errors(_NAME):
            self._signal.append(np.asarray(chunk))
            for time_s, label in self._complete_windows():
                window, flagged = self._signal.cut_window(time_s)
                vectors.append(self._reader.embed(self._found.apply(window)[None])[0])
                start_s.append(time_s)
                labels.append(label)
                clean.append(not flagged[self._found.columns].any())
                if self._answered == _WINDOWS_BEFORE_COMPARING:
                    self._reader.warn_if_unlike_training()
        self._signal.forget_before(self._earliest_mark_s)
        dimensions = self._runner.embedder.readout.dimensions
        embeddings = np.array(vectors, np.float32).reshape(-1, dimensions)
        return Embeddings(
            embeddings=embeddings,
            start_s=np.array(start_s, float),
            clean=np.array(clean, bool),
            labels=np.array(labels, str),
            simulated=self._simulated,
            model=self._fingerprint,
            **self._answer(start_s, embeddings)._asdict(),
        )

    @property
    def _earliest_mark_s(self) -> float:
        return self.time_s - self._settings.window_s - _MAX_MARK_DELAY_S

    def _complete_windows(self) -> Iterator[tuple[float, str]]:
        """Yield, once each, the start and the label of the windows whose samples have all come."""
        while (start_s := self._next_start_s()) is not None and self._signal.has_window(start_s):
            self._answered += 1
            yield heapq.heappop(self._marks) if self._events else (start_s, "")

    def _next_start_s(self) -> float | None:
        if self._events:
            return self._marks[0][0] if self._marks else None
        return self._answered * self._settings.stride_samples / self._settings.rate_hz

    def _answer(self, start_s: list[float], vectors: Array) -> Answers:
        """Read the new windows. Where neighbours inform each other, only the earlier ones do."""
        classifier = self._runner.decision.classifier
        if not classifier or classifier.transitions is None:
            return self._runner.decision.answer(vectors)
        probabilities = np.empty((len(vectors), len(classifier.classes)))
        for row, window in enumerate(zip(start_s, vectors, strict=True)):
            self._recent.append(window)
            times_s, recent = map(np.array, zip(*self._recent, strict=True))
            follows = find_followers(times_s, self._settings.window_s)
            probabilities[row] = classifier.probabilities(recent, follows)[-1]
        return classifier.choose(probabilities)
