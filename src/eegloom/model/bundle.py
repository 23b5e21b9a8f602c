"""The saved model: preprocessing, embedder and tokenizer, applied to new recordings."""

import copy
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

from eegloom.core.arrays import apply_to_batches
from eegloom.core.console import warn_once
from eegloom.core.errors import EegloomError
from eegloom.core.provenance import Provenance
from eegloom.core.section import assign_dotted_keys, validate_settings
from eegloom.core.storage import Stored
from eegloom.embedder.foreign.build import TrustedCode
from eegloom.embedder.network import Embedder
from eegloom.embedder.trunks import CustomTrunks
from eegloom.encoder.network import Encoder
from eegloom.model.calibration import calibrate_embedder, check_same_calibration, refit_commands
from eegloom.model.decoded import Decoded
from eegloom.model.decoding import decode_tokens
from eegloom.model.engines import EmbedderRunner, Engine, TokenizerRunner, check_engine
from eegloom.model.events import Events
from eegloom.model.reading import Cutting, read_windows, split_options
from eegloom.model.results import Embeddings, Predictions, Tokens
from eegloom.model.stream import Stream
from eegloom.preprocessing.inputs.open_windows import open_windows
from eegloom.preprocessing.inputs.sources import ArrayInfo, Source
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.electrodes.channels import recorded_names
from eegloom.recordings.electrodes.head_frame import Position
from eegloom.recordings.options import Unit
from eegloom.targets.decision import Decision
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hardware import choose_device

_FIXED_SETTINGS = ("window_s", "baseline_s", "rate_hz", "scale_uv", "clean", "eye_channels")


class ModelConfig(Stored):
    FORMAT: ClassVar[str] = "model"
    VERSION: ClassVar[int] = 2

    preprocess: PreprocessSettings
    simulated: bool
    has_tokenizer: bool = True
    has_encoder: bool = False
    calibrated: bool = False
    """Whether its decision is adapted to one person."""


class Model:
    """An embedder, a tokenizer or both, with the preprocessing that they were trained with.

    Get one from `eegloom.load`. Its methods take a `source`, which is one of these:

    - The path of a recording.
    - An MNE Raw or Epochs.
    - An array, described by `rate_hz`, `channels` and `unit`. It is (channel, sample), or
      (window, channel, sample) with windows of the model's length.
    """

    def __init__(
        self,
        config: ModelConfig,
        tokenizer: Tokenizer | None,
        embedder: Embedder | None,
        engine: Engine = "torch",
        encoder: Encoder | None = None,
    ) -> None:
        check_engine(engine, embedder)
        self.config = config
        self.encoder = encoder
        """The encoder as pretraining left it, for `encoder.from`. The embedder holds a copy."""
        self._tokenizer = TokenizerRunner(tokenizer, engine) if tokenizer else None
        self._embedder = EmbedderRunner(embedder, engine) if embedder else None
        self._may_need_dataset = bool(config.preprocess.datasets)

    @classmethod
    def bundle(
        cls,
        tokenizer: Tokenizer | None,
        embedder: Embedder | None = None,
        engine: Engine = "torch",
        encoder: Encoder | None = None,
    ) -> Self:
        """Make a model of freshly trained networks. It needs a tokenizer or an embedder."""
        configs = [network.config for network in (embedder, tokenizer) if network]
        if not configs:
            raise EegloomError("A model needs a tokenizer or an embedder, but both are None.")
        if tokenizer and embedder:
            tokenizer.config.check_signals(embedder.config.preprocess)
        config = ModelConfig(
            preprocess=configs[0].preprocess.for_new_files(),
            simulated=any(config.provenance.simulated for config in configs),
            has_tokenizer=tokenizer is not None,
            has_encoder=encoder is not None,
        )
        return cls(config, tokenizer, embedder, engine, encoder)

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        device: str = "auto",
        engine: Engine = "torch",
        trunks: CustomTrunks | None = None,
        trust_code: TrustedCode = False,
    ) -> Self:
        """Load the folder of a model, a tokenizer or an embedder. Arguments: see `eegloom.load`."""
        folder, where = Path(folder), choose_device(device)
        if (folder / "tokenizer.json").is_file():
            return cls.bundle(Tokenizer.load(folder).to(where), None, engine)
        if (folder / "embedder.json").is_file():
            return cls.bundle(None, Embedder.load(folder, trunks, trust_code).to(where), engine)
        config = ModelConfig.load(folder)
        tokenizer = Tokenizer.load(folder / "tokenizer").to(where) if config.has_tokenizer else None
        embedder = Embedder.load(folder / "embedder", trunks, trust_code).to(where)
        encoder = Encoder.load(folder / "encoder") if config.has_encoder else None
        return cls(config, tokenizer, embedder, engine, encoder)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model to a folder. Another person's calibration there is never overwritten."""
        folder = Path(folder)
        has_model = (folder / "model.json").is_file()
        if has_model and (self.config.calibrated or ModelConfig.load(folder).calibrated):
            check_same_calibration(folder, self.decision)
        self.embedder.save(folder / "embedder")
        if self._tokenizer:
            self.tokenizer.save(folder / "tokenizer")
        if self.encoder:
            self.encoder.save(folder / "encoder")
        self.config.save(folder)

    def __repr__(self) -> str:
        facts: dict[str, Any] = {"window_s": self.config.preprocess.window_s}
        if self._tokenizer:
            shape = self.tokenizer.config.shape
            facts |= {"codes": shape.codes, "levels": shape.levels}
        if self._embedder:
            label = self.embedder.config.label
            facts |= {"label": label, "dimensions": self.dimensions, "channels": self.channels}
        facts["simulated"] = self.config.simulated
        return f"Model({', '.join(f'{name}={value!r}' for name, value in facts.items())})"

    @property
    def embedder(self) -> Embedder:
        """The torch module that maps windows to vectors, in evaluation mode."""
        return self._require_embedder().embedder.eval()

    @property
    def tokenizer(self) -> Tokenizer:
        """The torch module that maps each second of each channel to codes."""
        return self._require_tokenizer().tokenizer

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels that `embed` reads. `tokenize` takes any."""
        return self.embedder.config.channels

    @property
    def positions(self) -> Mapping[str, Position]:
        """Where the electrodes lay in training, in metres in MNE's head frame, if that is known."""
        return self.embedder.config.positions

    @property
    def dimensions(self) -> int:
        """The length of each vector that `embed` returns."""
        return self.embedder.readout.dimensions

    @property
    def decision(self) -> Decision:
        """The rules that turn the model's vectors into answers."""
        return self._require_embedder().decision

    @property
    def threshold(self) -> float:
        """The cosine to an enrolled label at the equal error rate of validation."""
        return self.decision.threshold

    @property
    def provenance(self) -> Provenance:
        """Hashes of the people and recordings behind the model, and whether any was simulated."""
        provenance = Provenance()
        if self._tokenizer:
            provenance |= self.tokenizer.config.provenance
        if self._embedder:
            provenance |= self.embedder.config.provenance
        if self.encoder:
            provenance |= self.encoder.config.provenance
        return provenance

    @property
    def trained_on(self) -> set[str]:
        """Hashes of the people and the recordings that the weights were trained on."""
        return set(self.provenance.trained_on)

    @property
    def fingerprint(self) -> str:
        """A hash of the embedder and its preprocessing. Vectors compare only if it is equal."""
        return self._require_embedder().fingerprint(self.config.preprocess)

    def onnx(self) -> bytes:
        """Return the bytes of an ONNX file of vectors and answers, in int8 on the int8 engine."""
        from eegloom.model.onnx_file import build_onnx_file  # onnx is slow to import.

        facts = self.config.model_dump(include={"calibrated", "simulated"})
        return build_onnx_file(self._require_embedder(), self.config.preprocess, **facts)

    def before_refit(self) -> Self:
        """Return the model as it was before the final refit, which adds the validation people."""
        earlier = copy.copy(self)
        earlier._embedder = EmbedderRunner(self.embedder.before_refit(), "torch")
        return earlier

    def with_settings(self, *, dataset: str | None = None, **changes: Any) -> Self:
        """Return the same networks with other preprocessing, for files that need it.

        Args:
            dataset: Apply this dataset's own settings from `preprocess.datasets`.
            **changes: Settings of the `preprocess` section, such as `mains_hz=60`.
        """
        settings = self.config.preprocess.for_named_dataset(dataset)
        for name in _FIXED_SETTINGS:
            if name in changes:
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
        positions: Mapping[str, Position] | None = None,
        preprocessed: bool = False,
        events: bool | str | PathLike[str] = False,
        start_s: Sequence[float] | None = None,
        stride_s: float | None = None,
    ) -> Embeddings:
        """Return a vector for each window, with its classes' probabilities or its value.

        Args:
            source: A file, an MNE Raw or Epochs, or an array.
            rate_hz: An array's sampling rate.
            channels: An array's channel names, in order.
            unit: An array's unit.
            positions: Where an array's channels lie, by name, in metres in MNE's head frame.
            preprocessed: Whether the signal is already filtered and resampled as the model needs.
            events: True, or a file of events, gives a window for each trial. Trials are those of
                the model's classes or, if it has none, of every event.
            start_s: Cut the windows at these times.
            stride_s: Start a window this often. By default, windows lie back to back, or as a
                rule for events or commands needs them.
        """
        array_info = ArrayInfo(rate_hz, channels, unit, positions)
        return self._read(source, array_info, Cutting(preprocessed, events, start_s, stride_s))[0]

    def predict(self, source: Source, **options: Any) -> Predictions:
        """Return each window's class with its probabilities, or its value.

        The arguments are those of `embed`.
        """
        self.require_predictor()
        read, _ = self._read(source, *split_options(options), self.decision.rule.dimensions_read)
        return read.without_vectors()

    def detect(self, source: Source, **options: Any) -> Events:
        """Return the events in a continuous recording, for a model whose target is events.

        The arguments are those by which `embed` describes an array.
        """
        rule, (array_info, cutting) = self.decision.rule, split_options(options)
        if not (rule.event_rule and self.embedder.config.target_kind == "events"):
            raise EegloomError(
                "This model detects no events. Train one with embedder.target=events."
            )
        if not (
            cutting.is_continuous
            and rule.event_rule.fits(self._settings_for(source, cutting.stride_s))
        ):
            raise EegloomError(
                f"A detector reads a window every {rule.event_rule.stride_s:g} s, as its "
                "thresholds were fitted on. It takes no other stride, no events and no start_s."
            )
        read, end_s = self._read(source, array_info, cutting, rule.dimensions_read)
        window_s = self.config.preprocess.window_s
        return Events.find(read.without_vectors(), rule.event_rule, window_s, end_s)

    def calibrate(
        self,
        *results: Embeddings,
        runs: Sequence[Embeddings] = (),
        unlabelled: bool = False,
        provenance: Provenance | None = None,
    ) -> Self:
        """Return a copy whose answers are adapted to one person. Its vectors stay the same.

        Args:
            *results: What `embed` or a stream returned for that person, with their `labels`.
                Only the windows with usable signal count.
            runs: For a model with an idle class, each of those recordings again, as `embed` or a
                stream returns it without events. Its rule for commands is refitted on them.
            unlabelled: Ignore the labels. The class priors in `results` must then be close to
                those of training.
            provenance: The recordings that `results` are from, to add to the copy's provenance.
        """
        self.require_predictor()
        embedder = calibrate_embedder(self._require_embedder(), results, unlabelled, provenance)
        embedder.decision = refit_commands(embedder.decision, self.config.preprocess, results, runs)
        calibrated = copy.copy(self)
        calibrated._embedder = EmbedderRunner(embedder, self._require_embedder().engine)
        simulated = self.config.simulated or embedder.config.provenance.simulated
        calibrated.config = self.config.model_copy(
            update={"calibrated": True, "simulated": simulated}
        )
        return calibrated

    def stream(
        self,
        *,
        rate_hz: float,
        channels: Sequence[str],
        stride_s: float | None = None,
        unit: Unit = "uV",
        events: bool = False,
        adapt: bool = False,
    ) -> Stream:
        """Return a stream, whose `push` takes samples as they arrive and returns what `embed` does.

        Args:
            rate_hz: The chunks' sampling rate.
            channels: The chunks' channel names, in order.
            stride_s: Start a window this often. The default is that of `embed`.
            unit: The chunks' unit.
            events: Cut a trial for each event that `Stream.mark` announces, and no other window.
            adapt: Keep calibrating to the person, without labels, on the last 500 usable windows.
                Their classes must be about as common as in training.
        """
        if events and stride_s is not None:
            raise EegloomError("events=True puts a window at each trial, so it takes no stride_s.")
        stride_s = stride_s or (None if events else self._stride_of_commands)
        model = self if stride_s is None else self.with_settings(stride_s=stride_s)
        return Stream(
            self._require_embedder(),
            model.config.preprocess.keeping_channels(self.channels),
            ArrayInfo(rate_hz, channels, unit),
            events=events,
            simulated=self.config.simulated,
            adapt=adapt,
        )

    def require_predictor(self) -> None:
        """Raise `EegloomError` if the model predicts neither classes nor a value."""
        if not self.decision.rule.is_predictor:
            raise EegloomError(
                f"This model recognises each '{self.embedder.config.label}' from enrolled "
                "recordings, and has no classes of its own. Use `eegloom enroll` and `eegloom "
                "identify`, or a Gallery."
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
        """Return a token for each second of each channel. Arguments are as in `embed`.

        The tokenizer reads whole seconds, so the model's window is rounded up to those.
        """
        runner = self._require_tokenizer()
        given = self._settings_for(source, stride_s)
        settings = given.for_tokenizer()
        if stride_s:  # A detector's own stride is not the tokenizer's.
            settings = settings.model_copy(update={"stride_s": given.stride_s})
        array_info = ArrayInfo(rate_hz, channels, unit)
        with open_windows(source, settings, array_info, preprocessed) as opened:
            opened.signal.require_signal()
            montage, windows = opened.signal.montage, opened.windows
            recorded = recorded_names(montage.channels, montage.recorded)
            names = tuple(map(runner.tokenizer.config.electrode_name, recorded))
            tokenize = runner.for_channels(names)
            tokens = apply_to_batches(tokenize, opened.batches(names), len(windows))
        simulated = opened.recording.simulated or self.config.simulated
        return Tokens(tokens, windows.start_s, names, simulated, runner.fingerprint)

    def decode(self, tokens: Tokens | str | PathLike[str]) -> Decoded:
        """Reconstruct EEG from what `tokenize` returned, or from the file that it was saved to."""
        runner = self._require_tokenizer()
        if isinstance(tokens, str | PathLike):
            tokens = Tokens.load(tokens)
        if not isinstance(tokens, Tokens):
            raise EegloomError(
                "An array needs its times and channels: Tokens(array, start_s, channels)."
            )
        if tokens.tokenizer not in (None, runner.fingerprint):
            raise EegloomError(
                "These tokens come from another tokenizer, whose codes mean something else. "
                "Decode with the model that made them."
            )
        return decode_tokens(runner.tokenizer, tokens)

    @property
    def _stride_of_commands(self) -> float | None:
        rule = self.decision.rule.event_rule
        return rule.stride_s if rule and not self.config.preprocess.stride_s else None

    def _read(
        self, source: Source, array_info: ArrayInfo, cutting: Cutting, kept: int | None = None
    ) -> tuple[Embeddings, float]:
        stride_s = cutting.stride_s or (self._stride_of_commands if cutting.is_continuous else None)
        runner, settings = self._require_embedder(), self._settings_for(source, stride_s)
        return read_windows(
            runner, settings, source, array_info, cutting, kept, self.config.simulated
        )

    def _require_embedder(self) -> EmbedderRunner:
        if self._embedder is None:
            raise EegloomError(
                "This is a tokenizer with no embedder. Train one on it: "
                "`eegloom init STUDY --data FOLDER --set tokenizer.from=... --set "
                "tokenizer.steps=0`."
            )
        return self._embedder

    def _require_tokenizer(self) -> TokenizerRunner:
        if self._tokenizer is None:
            raise EegloomError(
                "This is an embedder with no tokenizer, so it cannot tokenize or decode. "
                "A study's outputs/model has both."
            )
        return self._tokenizer

    def _settings_for(self, source: Source, stride_s: float | None) -> PreprocessSettings:
        if self._may_need_dataset and isinstance(source, str | PathLike):
            warn_once(
                f"The datasets {', '.join(self.config.preprocess.datasets)} have settings of their "
                "own. --dataset, or with_settings(dataset=...), applies them."
            )
        model = self if stride_s is None else self.with_settings(stride_s=stride_s)
        return model.config.preprocess
