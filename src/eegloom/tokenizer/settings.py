"""Settings of the pretrain_tokenizer stage."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from eegloom.core.section import Section
from eegloom.training.settings import TrainingSettings


class TokenizerShape(Section):
    architecture: Literal["spectral", "labram"] = "spectral"
    """eegloom's own, or LaBraM's with its objective."""
    codes: int = Field(1024, ge=2, le=65536)
    """Size of the codebook."""
    levels: int = Field(1, ge=1, le=32)
    """Codes for each patch. The first tells its spectrum; with 8, they keep the waveform."""
    code_width: int = Field(64, ge=2)
    """Dimensions of a code."""
    width: PositiveInt = 128
    """Dimensions of a patch inside the transformers."""
    heads: PositiveInt = 4
    """Attention heads. They must divide the width."""
    encoder_blocks: PositiveInt = 1
    """Transformer blocks before the codebook."""
    decoder_blocks: PositiveInt = 1
    """Transformer blocks after it."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        return self


class TokenizerSettings(TrainingSettings, TokenizerShape):
    steps: int = Field(7000, ge=0)
    batch_size: int = Field(8, ge=2)
    learning_rate: PositiveFloat = 3e-3
    log_every: PositiveInt = 50
    validate_every: PositiveInt = 500
    validation_windows: PositiveInt = 500
    earlier: str | None = Field(None, alias="from")
    """A tokenizer or model to start from, in its own shape. With steps 0, it is used as it is."""
    phase_weight: NonNegativeFloat = 0.02
    """Weight of the phase loss, beside 1 for amplitude."""
    commitment_weight: NonNegativeFloat = 2.0
    """Weight of the loss that pulls the encoder's output to its code."""
    codebook_decay: float = Field(0.97, gt=0, lt=1)
    """Share of a code's moving average that each batch keeps."""
    revive_below: float = Field(0.2, ge=0, lt=1)
    """A code is moved to the data when its use falls below this share of the mean."""
