"""Settings of the pretrain_encoder stage."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from eegloom.core.section import Section
from eegloom.training.settings import MAX_BATCH_SIZE, Precision, Size, TrainingSettings


class EncoderShape(Section):
    """These settings fix the shape of the network, and are saved with it."""

    width: Size = 64
    """Each patch is a vector with this many dimensions."""
    heads: Size = 4
    """Each attention layer has this many heads. The number must divide width."""
    blocks: Size = 1
    """The encoder has this many blocks. Each attends across channels, and then across time."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        return self


class EncoderSettings(TrainingSettings, EncoderShape):
    """The encoder learns, without labels, to predict hidden patches. The embedder can use it."""

    steps: int = Field(0, ge=0)
    """Pretraining takes this many steps, such as 3000. With 0, and without from, there is no
    encoder."""
    batch_size: int = Field(16, ge=2, le=MAX_BATCH_SIZE)
    precision: Precision = "float32"  # Its layers are too small to gain from less.
    weight_decay: NonNegativeFloat = 0.05
    log_every: PositiveInt = 50
    validate_every: PositiveInt = 500
    validation_windows: PositiveInt = 500
    earlier: str | None = Field(None, alias="from")
    """Training starts from this saved encoder or model, such as ../first/outputs/model, and keeps
    the shape of its network. With steps set to 0, it is reused as it is."""
    hidden_share: float = Field(0.5, gt=0, lt=1)
    """This share of each window's patches is hidden, in blocks over space and time."""
    max_channels: int = Field(32, ge=2)
    """Pretraining reads at most this many channels of a window, drawn anew each time."""
    token_weight: NonNegativeFloat = 0.02
    """The loss on the hidden patches' tokens has this weight. With 0, no tokens are used."""
    spectrum_weight: NonNegativeFloat = 1.0
    """The loss on the hidden patches' spectra has this weight."""
    allow_collapsed_codebook: bool = False
    """If true, tokens are predicted even if the audit found the codebook collapsed."""

    @model_validator(mode="after")
    def _has_a_loss(self) -> Self:
        if not (self.token_weight or self.spectrum_weight):
            raise ValueError("token_weight or spectrum_weight must be above 0")
        return self

    @property
    def is_wanted(self) -> bool:
        """Whether the study has an encoder at all."""
        return self.is_trained or bool(self.earlier)
