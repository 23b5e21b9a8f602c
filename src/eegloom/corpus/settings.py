"""Settings of the preprocess stage."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from eegloom.core.console import log
from eegloom.core.errors import suggest_spelling
from eegloom.core.section import Section
from eegloom.recordings.options import ReadingOptions

MAX_WINDOW_S = 60

_SAME_FOR_ALL = ("window_s", "rate_hz", "scale_uv", "store_as", "max_flagged_share", "datasets")


class DataSettings(Section):
    path: str = "data"
    """The folder of recordings. One outside the study is read in place."""
    pattern: str | None = None
    """For a folder with no recordings.csv, such as "{subject}/day{session}_{state}.edf"."""
    skip_unreadable: bool = False
    """Leave out files that cannot be used, with a warning, instead of stopping."""


class PreprocessSettings(ReadingOptions):
    window_s: int = 4
    """Length of a window, in whole seconds."""
    stride_s: float | None = Field(None, ge=0.05)
    """From one window's start to the next, in the corpus. Without it, they run back to back."""
    rate_hz: int = Field(200, ge=100, le=1000, multiple_of=4)
    """Every signal is resampled to this."""
    high_pass_hz: float = Field(0.1, ge=0.01)
    """Lower edge of the band that is kept."""
    low_pass_hz: PositiveFloat = 75.0
    """Upper edge of the band that is kept, at most 0.4 of rate_hz."""
    mains_hz: Literal["auto"] | tuple[Annotated[float, Field(ge=10, le=400)], ...] = "auto"
    """Frequencies to notch out. auto takes those that training recordings state or show."""
    scaling: Literal["fixed", "robust"] = "fixed"
    """robust first brings each channel of each recording to a typical amplitude of 20 uV."""
    scale_uv: PositiveFloat = 100.0
    """Microvolts are divided by this."""
    flat_uv: float = Field(0.1, ge=0)
    """A channel is flagged where it spans less than this in a second."""
    peak_uv: PositiveFloat = 500.0
    """A channel is flagged where it passes this after filtering."""
    max_flagged_share: float = Field(0.5, ge=0, le=1)
    """A window with a larger share of flagged channels is not trained on."""
    events: dict[str, str] = Field(default_factory=dict)
    """Event codes and their classes, such as {T1: left}. embedder.label=event trains on them."""
    event_offset_s: float = 0.0
    """From an event to the start of its window."""
    store_as: Literal["float32", "float16"] = "float32"
    """float16 halves the corpus on disk."""
    datasets: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Other values of these settings for a dataset, such as {clinic: {unit: mV}}."""

    @field_validator("window_s", mode="before")
    @classmethod
    def _whole_seconds(cls, value: Any) -> Any:
        if isinstance(value, int | float) and value not in range(1, MAX_WINDOW_S + 1):
            raise ValueError(
                f"{value:g} is no whole number of seconds from 1 to {MAX_WINDOW_S}. A patch lasts "
                "one second, so give a shorter trial a window of 1"
            )
        return value

    @field_validator("mains_hz", "reference", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        words = "auto", "recorded", "average"
        single = isinstance(value, int | float | str) and value not in words
        return [value] if single else [] if value is None else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.high_pass_hz < self.low_pass_hz <= 0.4 * self.rate_hz:
            raise ValueError(
                f"high_pass_hz ({self.high_pass_hz:g}) must be below low_pass_hz "
                f"({self.low_pass_hz:g}), and that at most 0.4 of rate_hz ({self.rate_hz})"
            )
        allowed = type(self).model_fields.keys() - _SAME_FOR_ALL
        for dataset, overrides in self.datasets.items():
            for name in overrides.keys() - allowed:
                advice = (
                    "It is the same for all."
                    if name in _SAME_FOR_ALL
                    else suggest_spelling(name, allowed)
                )
                raise ValueError(f"dataset {dataset} cannot set {name}. {advice.rstrip('.')}")
            self.for_dataset(dataset)
        return self

    def for_dataset(self, name: str) -> Self:
        return self.model_validate(dict(self) | self.datasets.get(name, {}) | {"datasets": {}})

    def for_named_dataset(self, name: str | None) -> Self:
        """For a name that a user gave, and may have misspelt."""
        if name is not None and self.datasets and name not in self.datasets:
            log.warning(
                "Dataset '%s' has no settings of its own. %s",
                name,
                suggest_spelling(name, self.datasets),
            )
        return self if name is None else self.for_dataset(name)

    def back_to_back(self) -> Self:
        """A stride makes more windows to train on. It is no part of what a window holds."""
        datasets = {
            name: {key: value for key, value in own.items() if key != "stride_s"}
            for name, own in self.datasets.items()
        }
        return self.model_copy(update={"stride_s": None, "datasets": datasets})

    def gives_the_signals_of(self, other: Self) -> bool:
        """So that a model with these settings can be scored on a corpus with the others."""
        aside = {"stride_s", "store_as", "flat_uv", "peak_uv", "max_flagged_share", "datasets"}
        ours, theirs = self.back_to_back().datasets, other.back_to_back().datasets
        return self.model_dump(exclude=aside) == other.model_dump(exclude=aside) and all(
            ours[name] == theirs[name] for name in ours.keys() & theirs.keys()
        )

    @property
    def window_samples(self) -> int:
        return self.window_s * self.rate_hz


class SplitSettings(Section):
    by: str = "subject"
    """What is held out: subject, session, recording, or another column of recordings.csv."""
    validation: float = Field(0.15, gt=0, le=0.45)
    """Share of them that choose the best checkpoint and audit the codebook."""
    test: float = Field(0.2, gt=0, le=0.45)
    """Share of them kept for the final score, unless recordings.csv names those."""

    @field_validator("by")
    @classmethod
    def _as_columns_are_read(cls, value: str) -> str:
        return value.lower()
