"""Settings of the train_embedder stage."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from eegloom.core.section import Section
from eegloom.training.settings import PartSettings, Precision, TrainingSettings

TrunkName = Literal["time", "spectrum", "tokenizer"]


class EmbedderShape(Section):
    trunks: tuple[TrunkName, ...] = Field(("time", "spectrum", "tokenizer"), min_length=1)
    """Which trunks are fused."""
    highest_hz: int = Field(75, ge=4, le=100)
    """The spectrum trunk reads from 1 Hz to here."""
    bands: PositiveInt = 28
    """Frequency bands for amplitude, narrow at first and then ever wider."""
    correlation_bands: PositiveInt = 4
    """Frequency bands for the correlation between electrodes."""
    spatial_filters: PositiveInt = 16
    """Learned mixtures of electrodes, in the spectrum trunk."""
    time_filters: PositiveInt = 64
    """Outputs of the time trunk."""
    tokenizer_outputs: PositiveInt = 8
    """Outputs of the tokenizer trunk, for each channel."""


class EmbedderSettings(TrainingSettings, EmbedderShape):
    steps: int = Field(400, ge=0)
    batch_size: int = Field(48, ge=4)
    validate_every: PositiveInt = 100
    precision: Precision = "float32"  # Its layers are too small to gain from less.
    learning_rate: PositiveFloat = 5e-3
    parts: dict[str, PartSettings] = Field(
        default_factory=lambda: {
            "spectrum": PartSettings(rate_scale=6),
            "encoder": PartSettings(frozen=True),
        }
    )
    label: str = "subject"
    """The column of recordings.csv whose values should lie close."""
    windows_per_label: int = Field(4, ge=2)
    """Windows of each label in a batch. More are taken if there are too few labels to fill it."""
    temperature: PositiveFloat = 0.1
    """Of the supervised contrastive loss."""
    whitening_windows: int = Field(4000, ge=10)
    """At most this many training windows, evenly spread, fit the whitening."""
    allow_collapsed_codebook: bool = False
    """Train even if the audit's verdict is collapsed."""
