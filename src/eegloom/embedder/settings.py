"""Settings of the train_embedder stage."""

from typing import Literal, Self, get_args

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from eegloom.core.errors import suggest_spelling
from eegloom.core.section import Section
from eegloom.training.settings import PartSettings, Precision, TrainingSettings

TrunkName = Literal["time", "spectrum", "tokenizer"]
PARTS = (*get_args(TrunkName), "phase", "encoder", "head", "loss")

_LOWER_IS_BETTER = ("loss", "error", "equal_error_rate", "false_rejects_at_1_percent")
_OF_PEOPLE = ("equal_error_rate", "false_rejects_at_1_percent", "top1")
_OF_CLASSES = ("balanced_accuracy", "kappa")


class LossSettings(Section):
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Of the loss's class. num_classes and embedding_size are filled in."""
    weight: NonNegativeFloat = 1.0
    """The loss's weight at the first step."""
    final_weight: NonNegativeFloat | None = None
    """If set, the weight moves evenly to this value by the end."""

    def at(self, progress: float) -> float:
        last = self.weight if self.final_weight is None else self.final_weight
        return self.weight + progress * (last - self.weight)


class AugmentSettings(Section):
    """Random changes to training windows."""

    noise_uv: NonNegativeFloat = 0.0
    """Standard deviation of added white noise."""
    gain_db: NonNegativeFloat = 0.0
    """Standard deviation of each channel's gain."""
    channel_dropout: float = Field(0.0, ge=0, lt=1)
    """Chance that a channel is zeroed."""
    mask_s: NonNegativeFloat = 0.0
    """Length of a stretch that is zeroed."""
    mixing: NonNegativeFloat = 0.0
    """Strength of a mixing of channels that a label's windows share, which makes up new people."""


class EmbedderShape(Section):
    trunks: tuple[TrunkName, ...] = ("time", "spectrum", "tokenizer")
    """Which trunks are fused."""
    highest_hz: int = Field(75, ge=4, le=100)
    """The spectrum trunk reads from 1 Hz to here."""
    bands: PositiveInt = 40
    """Frequency bands for amplitude, narrow at first and then ever wider."""
    correlation_bands: PositiveInt = 4
    """Frequency bands for the correlation between electrodes."""
    spatial_filters: PositiveInt = 16
    """Learned mixtures of electrodes, in the spectrum trunk."""
    phase: bool = False
    """Give the spectrum trunk the Fourier phase too, as the phase locking of learned mixtures."""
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
    """The column of recordings.csv whose values should lie close, or event for trials."""
    enrol_by: str = "session"
    """A person enrols by their first value in this column, and is probed on the others."""
    pretrained: bool = True
    """Start the tokenizer trunk from the pretrained encoder, and not from random weights."""
    windows_per_label: int = Field(4, ge=2)
    """Windows of each label in a batch. More are taken if there are too few labels to fill it."""
    losses: dict[str, LossSettings] = Field(
        default_factory=lambda: {"SupConLoss": LossSettings(arguments={"temperature": 0.1})},
        min_length=1,
    )
    """Losses of pytorch-metric-learning, by name. Their weighted sum is minimised."""
    miner: str | None = None
    """A tuple miner of that library, such as MultiSimilarityMiner."""
    miner_arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Of the miner's class."""
    hard_pool: PositiveInt = 1
    """Draw so many times a batch, and train on each label's hardest windows."""
    best_by: str = "loss"
    """The validation metric that picks the checkpoint. The loss is the least noisy."""
    best_is: Literal["highest", "lowest"] | None = None
    """Which way best_by is better. Else: as usual for that metric."""
    patience: PositiveInt | None = None
    """Stop after so many validations with no better score."""
    int8: bool = False
    """Also fine-tune an int8 model, and export both as ONNX."""
    int8_steps: PositiveInt = 60
    """Steps of that fine-tuning, at a tenth of the rate."""
    whitening_windows: int = Field(4000, ge=10)
    """At most this many training windows, evenly spread, fit the whitening."""
    allow_collapsed_codebook: bool = False
    """Train even if the audit's verdict is collapsed."""
    augment: AugmentSettings = AugmentSettings()

    @field_validator("label", "enrol_by")
    @classmethod
    def _as_columns_are_read(cls, value: str) -> str:
        return value.lower()

    @model_validator(mode="after")
    def _validation_has_the_metric(self) -> Self:
        known = [
            "loss",
            "error",
            "auroc",
            *(_OF_PEOPLE if self.label == "subject" else _OF_CLASSES),
        ]
        if self.best_by not in known:
            advice = suggest_spelling(self.best_by, known).rstrip(".")
            raise ValueError(
                f"best_by is '{self.best_by}', which '{self.label}' is not scored by. {advice}"
            )
        return self

    @property
    def highest_is_best(self) -> bool:
        return self.best_is == "highest" if self.best_is else self.best_by not in _LOWER_IS_BETTER
