"""Settings of the preprocess stage."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from eegloom.core.section import Section
from eegloom.recordings.units import Unit

RATE_HZ = 200
"""Of every preprocessed signal, and so the number of samples in a one-second patch."""


class DataSettings(Section):
    path: str = "data"
    """The folder that holds recordings.csv."""
    skip_unreadable: bool = False
    """Leave out files that cannot be used, with a warning, instead of stopping."""


class PreprocessSettings(Section):
    window_s: int = Field(4, ge=1, le=60)
    """Length of a window, in whole seconds."""
    high_pass_hz: float = Field(0.1, ge=0.01)
    """Lower edge of the band that is kept."""
    low_pass_hz: float = Field(75.0, gt=0, le=80)
    """Upper edge of the band that is kept."""
    mains_hz: tuple[Annotated[float, Field(ge=10, le=100)], ...] = (50.0, 60.0)
    """Frequencies to notch out."""
    unit: Unit | None = None
    """The files' true unit, if they state none or a wrong one."""
    scale_uv: PositiveFloat = 100.0
    """Microvolts are divided by this."""
    flat_uv: float = Field(0.1, ge=0)
    """A channel is flagged where it spans less than this in a second."""
    peak_uv: PositiveFloat = 500.0
    """A channel is flagged where it passes this after filtering."""
    max_flagged_share: float = Field(0.5, ge=0, le=1)
    """A window with a larger share of flagged channels is not trained on."""

    @model_validator(mode="after")
    def _band_is_not_empty(self) -> Self:
        if self.high_pass_hz >= self.low_pass_hz:
            raise ValueError(
                f"high_pass_hz ({self.high_pass_hz:g}) must be below low_pass_hz "
                f"({self.low_pass_hz:g})"
            )
        return self

    @property
    def window_samples(self) -> int:
        return self.window_s * RATE_HZ


class SplitSettings(Section):
    by: Literal["subject"] = "subject"
    """What is held out."""
    validation: float = Field(0.15, gt=0, le=0.45)
    """Share of people who choose the best checkpoint and audit the codebook."""
    test: float = Field(0.2, gt=0, le=0.45)
    """Share of people kept for the final score, unless recordings.csv names them."""
