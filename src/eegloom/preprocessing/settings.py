"""How a recording is filtered and cut: the `preprocess` section of params.yaml."""

import math
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, field_serializer, field_validator, model_validator

from eegloom.core.console import log
from eegloom.core.errors import suggest_spelling
from eegloom.recordings.electrodes.channels import electrode, standard_name
from eegloom.recordings.options import ReadingOptions

_SAME_FOR_ALL = (
    "window_s",
    "baseline_s",
    "trial_s",
    "rate_hz",
    "scale_uv",
    "store_as",
    "max_flagged_share",
    "clean",
    "extra_channels",
    "eye_channels",
    "datasets",
)
_EVENT_SETTINGS = (
    "events",
    "background",
    "stage_s",
    "event_offset_s",
    "event_windows",
    "trial_s",
    "unscored",
    "baseline_s",
)
_WINDOW_SETTINGS = ("window_s", "stride_s", "max_flagged_share", "clean")


class PreprocessSettings(ReadingOptions):
    window_s: float = Field(4, ge=0.1, le=60)
    """Each window or trial lasts this many seconds, from 0.1 to 60. The tokenizer trains on
    windows that are rounded up to whole seconds."""
    stride_s: float | None = Field(None, ge=0.05)
    """A new window starts every so many seconds. With null, windows run back to back, unless
    they slide over events, whose length then sets the step."""
    rate_hz: int = Field(200, ge=100, le=1000, multiple_of=4)
    """Every recording is resampled to this rate."""
    high_pass_hz: float = Field(0.1, ge=0.01)
    """Frequencies below this are filtered out."""
    low_pass_hz: PositiveFloat = 75.0
    """Frequencies above this are filtered out. The limit is 0.4 times preprocess.rate_hz."""
    mains_hz: Literal["auto"] | tuple[Annotated[float, Field(ge=10, le=400)], ...] = "auto"
    """These frequencies are notched out, such as [50]. With auto, they are those that the training
    recordings state or show."""
    clean: tuple[Literal["eyes", "bursts"], ...] = ()
    """The model corrects each window for these artefacts: eyes subtracts blinks and gaze, and
    bursts removes short, loud ones. Scores often fall, and then owe more to the brain."""
    scaling: Literal["fixed", "robust"] = "fixed"
    """With robust, each channel of each recording is first scaled to a typical amplitude of 20 uV.
    With fixed, amplitudes stay as they were recorded."""
    scale_uv: PositiveFloat = 100.0
    """Microvolts are divided by this before a model reads them."""
    flat_uv: float = Field(0.1, ge=0)
    """A channel is flagged in each second in which it spans fewer microvolts than this."""
    peak_uv: PositiveFloat = 500.0
    """A channel is flagged in each second in which it passes this amplitude after filtering."""
    max_flagged_share: float = Field(0.5, ge=0, le=1)
    """A window in which more than this share of the channels is flagged is not trained on."""
    events: dict[str, str] = Field(default_factory=dict)
    """This gives each event code its class, such as {T1: left, T2: right}. Set embedder.label to
    event to train on those classes."""
    background: str | None = Field(None, min_length=1)
    """Time that none of those events covers gets this class, such as bckg between seizures. With
    null, it gives no trials."""
    unscored: tuple[str, ...] = ()
    """Events with these codes mark time that nobody scored, which is then no background."""
    event_offset_s: float = 0.0
    """A trial starts this many seconds after its event, or before it if the value is negative."""
    baseline_s: PositiveFloat | None = None
    """Baseline correction subtracts the mean of each window's first baseline_s seconds. For the
    0.2 s before an event, write 0.2 here and -0.2 in event_offset_s."""
    event_windows: Literal["auto", "onset", "interval", "sliding"] = "auto"
    """With onset, each event gives one trial. With interval, an event that has a duration, such as
    a sleep stage, gives a trial for every window inside it. With auto, only events of 10 s or more
    do. With sliding, which a target of events implies, windows cover all the time, and have the
    class at their centre."""
    trial_s: float | None = Field(None, gt=0, le=600)
    """Each event begins a trial of this many seconds, which holds several windows. A stream then
    gives the trial's command as soon as they are evidence enough."""
    store_as: Literal["float32", "float16"] = "float32"
    """Samples are stored as this type. With float16, the corpus takes half the disk space."""
    datasets: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """This gives a dataset other values of these settings, such as {clinic: {unit: mV}}."""

    @field_validator("window_s")
    @classmethod
    def _make_whole_seconds_int(cls, seconds: float) -> float:
        return int(seconds) if seconds.is_integer() else seconds

    @field_serializer("window_s")
    def _keep_whole_seconds_int(self, seconds: float) -> int | float:
        return seconds

    @field_validator("mains_hz", "reference", mode="before")
    @classmethod
    def _wrap_single_value(cls, value: Any) -> Any:
        if value is None:
            return []
        if isinstance(value, int | float | str) and value not in ("auto", "recorded", "average"):
            return [value]
        return value

    @field_validator("clean", "extra_channels", "eye_channels", "unscored", mode="before")
    @classmethod
    def _wrap_single_name(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value or ()

    @model_validator(mode="after")
    def _check_eye_channels(self) -> Self:
        if self.eye_channels and "eyes" not in self.clean:
            raise ValueError(
                "eye_channels serve only for cleaning. Add eyes to clean, or name them in "
                "extra_channels for the model to read them"
            )
        if both := sorted(set(self.eye_channels) & set(self.extra_channels)):
            raise ValueError(f"{both[0]} is in both eye_channels and extra_channels. Choose one")
        return self

    @model_validator(mode="after")
    def _check_band(self) -> Self:
        if not self.high_pass_hz < self.low_pass_hz <= 0.4 * self.rate_hz:
            raise ValueError(
                f"high_pass_hz ({self.high_pass_hz:g}) must be below low_pass_hz "
                f"({self.low_pass_hz:g}), and that at most 0.4 of rate_hz ({self.rate_hz})"
            )
        return self

    @model_validator(mode="after")
    def _check_baseline(self) -> Self:
        if self.baseline_s and not 0 < self.baseline_samples < self.window_samples:
            raise ValueError(
                f"baseline_s ({self.baseline_s:g}) must last at least a sample, and less than "
                f"window_s ({self.window_s:g})"
            )
        return self

    @model_validator(mode="after")
    def _check_trials(self) -> Self:
        if self.trial_s and self.event_windows in ("onset", "sliding"):
            raise ValueError(f"trial_s cannot go with event_windows: {self.event_windows}")
        if self.trial_s and self.windows_per_trial < 2:
            raise ValueError(
                f"trial_s ({self.trial_s:g}) must hold two windows or more after event_offset_s, "
                "so that it can stop early. Shorten window_s, or set stride_s"
            )
        if self.event_windows == "sliding" and not self.background:
            raise ValueError("event_windows is sliding, so background must name a class")
        return self

    @model_validator(mode="after")
    def _check_datasets(self) -> Self:
        allowed = type(self).model_fields.keys() - _SAME_FOR_ALL
        for dataset, overrides in self.datasets.items():
            for name in overrides:
                if name in _SAME_FOR_ALL:
                    raise ValueError(f"dataset {dataset} cannot set {name}. It is the same for all")
                if name not in allowed:
                    advice = suggest_spelling(name, allowed).rstrip(".")
                    raise ValueError(f"dataset {dataset} cannot set {name}. {advice}")
            self.for_dataset(dataset)  # This validates the dataset's values.
        return self

    @property
    def has_classes(self) -> bool:
        """Whether a study's recordings are cut into trials."""
        return bool(self.events or self.background or self.trial_s)

    @property
    def window_samples(self) -> int:
        return round(self.window_s * self.rate_hz)

    @property
    def stride_samples(self) -> int:
        return round((self.stride_s or self.window_s) * self.rate_hz)

    @property
    def rounded_stride_s(self) -> float:
        """The time between windows, which is a whole number of samples."""
        return self.stride_samples / self.rate_hz

    @property
    def windows_per_trial(self) -> int:
        """How many windows `trial_s` holds."""
        samples = round(((self.trial_s or 0) - self.event_offset_s) * self.rate_hz)
        return (samples - self.window_samples) // self.stride_samples + 1

    @property
    def baseline_samples(self) -> int:
        return round((self.baseline_s or 0) * self.rate_hz)

    def for_dataset(self, name: str) -> Self:
        """Return the settings that apply to the recordings of one dataset."""
        return self.model_validate(dict(self) | self.datasets.get(name, {}) | {"datasets": {}})

    def for_named_dataset(self, name: str | None) -> Self:
        """Return the settings of a dataset that a user named, and warn if it may be misspelt."""
        if name is None:
            return self
        if self.datasets and name not in self.datasets:
            advice = suggest_spelling(name, self.datasets)
            log.warning("Dataset '%s' has no settings of its own. %s", name, advice)
        return self.for_dataset(name)

    def for_tokenizer(self) -> Self:
        """Return the settings of pretraining, with whole-second windows, no events or cleaning."""
        defaults = PreprocessSettings().model_dump(include={*_EVENT_SETTINGS, "clean"})
        datasets = self._datasets_without(_EVENT_SETTINGS)
        changes = {
            "window_s": math.ceil(self.window_s),
            "extra_channels": (*self.extra_channels, *self.eye_channels),
            "eye_channels": (),
            "datasets": {name: overrides for name, overrides in datasets.items() if overrides},
        }
        if self.event_windows == "sliding":  # That stride comes from the labels.
            changes["stride_s"] = None
        return self.model_copy(update=defaults | changes)

    def keeping_channels(self, channels: Collection[str]) -> Self:
        """Return settings that read all of a model's `channels`, even those that are not EEG."""
        renamed = {label.strip().lower() for label in self.rename}
        kept = {c: c for c in channels if not electrode(c) and c.lower() not in renamed}
        return self.model_copy(update={"rename": kept | self.rename}) if kept else self

    def without_eye_channels(self, channels: Collection[str]) -> tuple[str, ...]:
        references = set(map(standard_name, self.eye_channels))
        return tuple(name for name in channels if name not in references)

    def back_to_back(self) -> Self:
        """Return the settings without a stride, which only makes more windows to train on."""
        datasets = self._datasets_without(["stride_s"])
        return self.model_copy(update={"stride_s": None, "datasets": datasets})

    def for_new_files(self) -> Self:
        """Return a saved model's settings. It keeps a stride only if its rule counts windows."""
        return self if self.trial_s or self.event_windows == "sliding" else self.back_to_back()

    def dump_sample_settings(self) -> dict[str, Any]:
        """Return the values that shape samples and flags, without those that only cut windows."""
        return self.model_dump(mode="json", exclude={*_EVENT_SETTINGS, *_WINDOW_SETTINGS})

    def gives_the_signals_of(self, other: Self) -> bool:
        """Say whether a model with these settings can be scored on a corpus with the other's."""
        ignored = {"stride_s", "store_as", "flat_uv", "peak_uv", "max_flagged_share", "datasets"}
        ignored.add("clean")  # Each model cleans for itself.
        if not self.montage:
            ignored.add("standard_places_only")
        if self.model_dump(exclude=ignored) != other.model_dump(exclude=ignored):
            return False
        ours, theirs = self.back_to_back().datasets, other.back_to_back().datasets
        return all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())

    def _datasets_without(self, names: Collection[str]) -> dict[str, dict[str, Any]]:
        return {
            dataset: {name: value for name, value in overrides.items() if name not in names}
            for dataset, overrides in self.datasets.items()
        }
