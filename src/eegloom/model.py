"""The saved bundle: preprocessing, tokenizer and embedder, applied to new recordings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.storage import Stored, atomic
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.windows import Windows, cut_windows, trial_windows
from eegloom.embedder.network import Embedder
from eegloom.recordings.read import from_array, read_recording
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hardware import choose_device, device_of

Source = str | PathLike[str] | Array

_BATCH = 64


class ModelConfig(Stored):
    FORMAT: ClassVar[str] = "model"

    preprocess: PreprocessSettings
    simulated: bool


class _Arrays:
    VERSION: ClassVar[int] = 1

    def save(self, path: str | PathLike[str]) -> None:
        """Write every field, and the format's version, to an .npz file."""
        with atomic(Path(path)) as draft, draft.open("wb") as file:
            np.savez(file, version=self.VERSION, **vars(self))


@dataclass(frozen=True)
class Embeddings(_Arrays):
    embeddings: Array
    """(window, dimension), each of unit length."""
    start_s: Array
    clean: Array
    """(window,) False where a channel is flat, missing or too large."""
    simulated: bool
    """The recording is simulated, or the model was trained on simulated ones."""


@dataclass(frozen=True)
class Tokens(_Arrays):
    tokens: Array
    """(window, channel, patch, level)"""
    start_s: Array
    channels: tuple[str, ...]
    simulated: bool


@dataclass(frozen=True)
class _Input:
    windows: Windows
    channels: tuple[str, ...]
    simulated: bool


class Model:
    """A source is a file, or microvolts with their `rate_hz` and `channels`.

    An array is (channel, sample), or (window, channel, sample) with windows of the model's length.
    With `preprocessed`, it is taken as filtered and at 200 Hz already.
    """

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer, embedder: Embedder) -> None:
        self.config, self.tokenizer, self.embedder = config, tokenizer.eval(), embedder.eval()

    @classmethod
    def bundle(cls, tokenizer: Tokenizer, embedder: Embedder) -> Self:
        trained_on = tokenizer.config
        config = ModelConfig(preprocess=trained_on.preprocess, simulated=trained_on.simulated)
        return cls(config, tokenizer, embedder)

    @classmethod
    def load(cls, folder: Path, device: str = "auto") -> Self:
        config, where = ModelConfig.load(folder), choose_device(device)
        tokenizer = Tokenizer.load(folder / "tokenizer").to(where)
        return cls(config, tokenizer, Embedder.load(folder / "embedder").to(where))

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder / "tokenizer")
        self.embedder.save(folder / "embedder")
        self.config.save(folder)

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels that `embed` needs. `tokenize` takes any."""
        return self.embedder.config.channels

    def embed(
        self,
        source: Source,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        preprocessed: bool = False,
    ) -> Embeddings:
        with _naming(source) as name:
            given = self._read(source, rate_hz, channels, preprocessed)
            if missing := [channel for channel in self.channels if channel not in given.channels]:
                raise EegloomError(
                    f"it lacks {', '.join(missing)}, and the embedder needs all of "
                    f"{', '.join(self.channels)}. Train a model on the channels it has"
                )
        rows = [given.channels.index(channel) for channel in self.channels]
        clean = given.windows.flagged[:, rows].sum(axis=1) == 0
        if not clean.any():
            log.warning("%s: every window has a flat, missing or too large channel.", name)
        vectors = self._in_batches(self.embedder, given.windows.signals[:, rows])
        return Embeddings(vectors, given.windows.start_s, clean, given.simulated)

    def tokenize(
        self,
        source: Source,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        preprocessed: bool = False,
    ) -> Tokens:
        with _naming(source):
            given = self._read(source, rate_hz, channels, preprocessed)
        electrodes = self.tokenizer.config.electrode_rows(given.channels)
        tokens = self._in_batches(
            lambda signals: self.tokenizer.tokenize(signals, electrodes.to(signals.device)),
            given.windows.signals,
        )
        return Tokens(tokens, given.windows.start_s, given.channels, given.simulated)

    def _read(
        self,
        source: Source,
        rate_hz: float | None,
        labels: Sequence[str] | None,
        preprocessed: bool,
    ) -> _Input:
        settings = self.config.preprocess
        if isinstance(source, str | PathLike):
            recording, cut = read_recording(Path(source), settings.unit), cut_windows
        elif rate_hz is None or labels is None:
            raise EegloomError("it needs rate_hz and channels")
        else:
            recording = from_array(np.asarray(source), rate_hz, labels)
            cut = trial_windows if np.ndim(source) == 3 else cut_windows
        windows = cut(recording, settings, preprocessed=preprocessed)
        simulated = recording.simulated or self.config.simulated
        return _Input(windows, recording.montage.channels, simulated)

    @torch.no_grad()
    def _in_batches(self, network: Callable[[torch.Tensor], torch.Tensor], signals: Array) -> Array:
        device = device_of(self.tokenizer)
        batches = torch.from_numpy(signals).split(_BATCH)
        return torch.cat([network(batch.to(device)).cpu() for batch in batches]).numpy()


@contextmanager
def _naming(source: Source) -> Iterator[str]:
    name = str(source) if isinstance(source, str | PathLike) else "The array"
    try:
        yield name
    except EegloomError as error:
        raise EegloomError(f"{name}: {error}.") from error
