"""The saved bundle: preprocessing, tokenizer and embedder, applied to new recordings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.section import assign, checked
from eegloom.core.storage import Stored, atomic
from eegloom.corpus.opened import Source, opened
from eegloom.corpus.repair import repaired
from eegloom.corpus.settings import PreprocessSettings
from eegloom.embedder.network import Embedder
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hardware import choose_device, device_of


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
    labels: Array
    """(window,) each trial's class. They are empty unless the windows were cut at events."""
    simulated: bool
    """The recording is simulated, or the model was trained on simulated ones."""


@dataclass(frozen=True)
class Tokens(_Arrays):
    tokens: Array
    """(window, channel, patch, level)"""
    start_s: Array
    channels: tuple[str, ...]
    simulated: bool


class Model:
    """A source is a file, or microvolts with their `rate_hz` and `channels`.

    An array is (channel, sample), or (window, channel, sample) with windows of the model's length.
    With `preprocessed`, it is taken as filtered and resampled already.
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

    def with_settings(self, *, dataset: str | None = None, **changes: Any) -> Self:
        """The same weights, for files that need a dataset's preprocess settings or other ones."""
        settings = self.config.preprocess.for_named_dataset(dataset)
        if dataset is None and settings.datasets and not changes:
            log.warning(
                "The datasets %s have settings of their own, which --dataset applies.",
                ", ".join(settings.datasets),
            )
        for name in changes.keys() & {"window_s", "rate_hz", "scale_uv"}:
            raise EegloomError(
                f"preprocess.{name} cannot change, as the model was trained with it."
            )
        values = settings.model_dump(mode="json")
        assign(values, changes)
        config = self.config.model_copy(
            update={"preprocess": checked(PreprocessSettings, values, "preprocess")}
        )
        return type(self)(config, self.tokenizer, self.embedder)

    def embed(
        self,
        source: Source,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        preprocessed: bool = False,
        events: bool = False,
    ) -> Embeddings:
        """With `events`, a vector for each trial of the model's classes, or else of any."""
        with opened(
            source, self.config.preprocess, rate_hz, channels, preprocessed, events
        ) as given:
            clean = given.require(self.channels)
            covariance = self.embedder.covariance.cpu().numpy()
            batches = (repaired(batch, covariance) for batch in given.batches(self.channels))
            vectors = self._applied(self.embedder, batches)
        simulated = given.simulated or self.config.simulated
        return Embeddings(vectors, given.windows.start_s, clean, given.windows.classes, simulated)

    def tokenize(
        self,
        source: Source,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        preprocessed: bool = False,
    ) -> Tokens:
        with opened(source, self.config.preprocess, rate_hz, channels, preprocessed) as given:
            names = given.signal.montage.channels
            electrodes = self.tokenizer.config.electrode_rows(names).to(device_of(self.tokenizer))
            tokens = self._applied(
                lambda x: self.tokenizer.tokenize(x, electrodes), given.batches(names)
            )
        return Tokens(
            tokens, given.windows.start_s, names, given.simulated or self.config.simulated
        )

    @torch.no_grad()
    def _applied(
        self, network: Callable[[torch.Tensor], torch.Tensor], batches: Iterable[Array]
    ) -> Array:
        device = device_of(self.tokenizer)
        return torch.cat([network(torch.from_numpy(b).to(device)).cpu() for b in batches]).numpy()
