"""The saved bundle: preprocessing, tokenizer and embedder, applied to new recordings."""

import copy
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from eegloom.core.arrays import apply_to_batches
from eegloom.core.console import warn_once
from eegloom.core.errors import EegloomError
from eegloom.core.section import assign_dotted_keys, validate_settings
from eegloom.core.storage import Stored
from eegloom.corpus.open_source import open_source
from eegloom.corpus.repair import interpolate_channels
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.sources import ArrayInfo, Source
from eegloom.embedder.network import Embedder
from eegloom.embedder.probe import Decision
from eegloom.embedder.trunks import OwnTrunks
from eegloom.model.decoding import decoded
from eegloom.model.engines import Engine, Engines
from eegloom.model.results import Decoded, Embeddings, Tokens
from eegloom.recordings.channels import recorded_names
from eegloom.recordings.options import Unit
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hardware import choose_device


class ModelConfig(Stored):
    FORMAT: ClassVar[str] = "model"

    preprocess: PreprocessSettings
    simulated: bool


class Model:
    """A source is a file, an MNE Raw or Epochs, or an array with `rate_hz`, `channels` and `unit`.

    An array is (channel, sample), or (window, channel, sample) with windows of the model's length.
    With `preprocessed`, it is taken as filtered and resampled already.
    """

    def __init__(
        self,
        config: ModelConfig,
        tokenizer: Tokenizer,
        embedder: Embedder | None,
        engine: Engine = "torch",
    ) -> None:
        self.config, self.tokenizer, self._embedder = config, tokenizer.eval(), embedder
        self._engines = Engines(engine, self.tokenizer, embedder)
        self._may_need_dataset = bool(config.preprocess.datasets)

    @classmethod
    def bundle(
        cls, tokenizer: Tokenizer, embedder: Embedder | None = None, engine: Engine = "torch"
    ) -> Self:
        trained_on = tokenizer.config
        config = ModelConfig(
            preprocess=trained_on.preprocess.back_to_back(),
            simulated=trained_on.provenance.simulated,
        )
        return cls(config, tokenizer, embedder, engine)

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        device: str = "auto",
        engine: Engine = "torch",
        trunks: OwnTrunks | None = None,
    ) -> Self:
        """A tokenizer's folder gives a model that tokenizes and decodes only."""
        folder, where = Path(folder), choose_device(device)
        if (folder / "tokenizer.json").is_file():
            return cls.bundle(Tokenizer.load(folder).to(where), engine=engine)
        config = ModelConfig.load(folder)
        tokenizer = Tokenizer.load(folder / "tokenizer").to(where)
        return cls(config, tokenizer, Embedder.load(folder / "embedder", trunks).to(where), engine)

    def __repr__(self) -> str:
        shape, embedder = self.tokenizer.config.shape, self._embedder
        facts = f"window_s={self.config.preprocess.window_s}"
        facts += f", codes={shape.codes}, levels={shape.levels}"
        if embedder:
            facts += f", label={embedder.config.label!r}, dimensions={self.dimensions}"
            facts += f", channels={self.channels}"
        return f"Model({facts}, simulated={self.config.simulated})"

    def save(self, folder: str | PathLike[str]) -> None:
        folder = Path(folder)
        self.tokenizer.save(folder / "tokenizer")
        self.embedder.save(folder / "embedder")
        self.config.save(folder)

    @property
    def embedder(self) -> Embedder:
        if self._embedder is None:
            raise EegloomError(
                "This is a tokenizer with no embedder. Train one on it: "
                "`eegloom init STUDY --data FOLDER --set tokenizer.from=... --set "
                "tokenizer.steps=0`."
            )
        return self._embedder.eval()

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels that `embed` needs. `tokenize` takes any."""
        return self.embedder.config.channels

    @property
    def dimensions(self) -> int:
        return self.embedder.fusion.outputs

    @property
    def decision(self) -> Decision:
        return self._engines.decision(self.embedder)

    @property
    def threshold(self) -> float:
        """The cosine with an enrolled label that gave equal errors in validation."""
        return self.decision.threshold

    @property
    def trained_on(self) -> set[str]:
        """Hashes of the people and the signals that shaped its weights."""
        return {
            *self.tokenizer.config.provenance.trained_on,
            *self.embedder.config.provenance.trained_on,
        }

    @property
    def fingerprint(self) -> str:
        """Vectors compare only if their models have the same one."""
        return self._engines.fingerprint(self.embedder)

    def onnx(self) -> bytes:
        """The embedder as an ONNX file: the int8 one, if that is the engine."""
        return self._engines.onnx(self.embedder)

    def with_settings(self, *, dataset: str | None = None, **changes: Any) -> Self:
        """The same weights, for files that need a dataset's preprocess settings or other ones."""
        settings = self.config.preprocess.for_named_dataset(dataset)
        for name in changes.keys() & {"window_s", "rate_hz", "scale_uv"}:
            raise EegloomError(
                f"preprocess.{name} cannot change, as the model was trained with it."
            )
        values = settings.model_dump(mode="json")
        assign_dotted_keys(values, changes)
        changed = copy.copy(self)
        changed._may_need_dataset = dataset is None and self._may_need_dataset
        changed.config = self.config.model_copy(
            update={"preprocess": validate_settings(PreprocessSettings, values, "preprocess")}
        )
        return changed

    def embed(
        self,
        source: Source,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        unit: Unit = "uV",
        preprocessed: bool = False,
        events: bool | str | PathLike[str] = False,
        start_s: Sequence[float] | None = None,
        stride_s: float | None = None,
    ) -> Embeddings:
        """With `events`, or a file of them, a vector for each trial of the model's classes, or
        else of any. With `start_s`, one for each of those times.
        """
        embedder, settings = self.embedder, self._settings(source, stride_s)
        described = ArrayInfo(rate_hz, channels, unit)
        network, covariance = self._engines.embedding(embedder), embedder.covariance.cpu().numpy()
        with open_source(source, settings, described, preprocessed, events, start_s) as given:
            clean, windows = given.require(self.channels), given.windows
            batches = (
                interpolate_channels(batch, covariance) for batch in given.batches(self.channels)
            )
            vectors = apply_to_batches(network, batches, len(windows))
        probe = self.decision.probe
        return Embeddings(
            embeddings=vectors,
            start_s=windows.start_s,
            clean=clean,
            labels=windows.classes,
            simulated=given.simulated or self.config.simulated,
            classes=tuple(probe.classes.tolist()) if probe else None,
            probabilities=probe.probabilities(vectors) if probe else None,
            model=self.fingerprint,
        )

    def tokenize(
        self,
        source: Source,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        unit: Unit = "uV",
        preprocessed: bool = False,
        stride_s: float | None = None,
    ) -> Tokens:
        settings = self._settings(source, stride_s)
        with open_source(
            source, settings, ArrayInfo(rate_hz, channels, unit), preprocessed
        ) as given:
            montage = given.signal.montage
            spelt = recorded_names(montage.channels, montage.recorded)
            names = tuple(map(self.tokenizer.config.name_of, spelt))
            network, windows = self._engines.tokenizing(names), given.windows
            tokens = apply_to_batches(network, given.batches(names), len(windows))
        simulated, made_by = (
            given.simulated or self.config.simulated,
            self._engines.tokenizer_fingerprint,
        )
        return Tokens(tokens, windows.start_s, names, simulated, made_by)

    def decode(self, tokens: Tokens | str | PathLike[str]) -> Decoded:
        """From what `tokenize` returned, or the file that it was saved to."""
        if isinstance(tokens, str | PathLike):
            tokens = Tokens.load(tokens)
        if not isinstance(tokens, Tokens):
            raise EegloomError(
                "An array needs its times and channels: Tokens(array, start_s, channels)."
            )
        if tokens.tokenizer not in (None, self._engines.tokenizer_fingerprint):
            raise EegloomError(
                "These tokens come from another tokenizer, whose codes mean something else. "
                "Decode with the model that made them."
            )
        return decoded(self.tokenizer, tokens)

    def _settings(self, source: Source, stride_s: float | None) -> PreprocessSettings:
        if self._may_need_dataset and isinstance(source, str | PathLike):
            warn_once(
                f"The datasets {', '.join(self.config.preprocess.datasets)} have settings of their "
                "own. --dataset, or with_settings(dataset=...), applies them."
            )
        own = self if stride_s is None else self.with_settings(stride_s=stride_s)
        return own.config.preprocess
