"""Settings of the pretrain_tokenizer stage."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from eegloom.core.section import Section
from eegloom.training.settings import MAX_BATCH_SIZE, Optimizer, Schedule, Size, TrainingSettings


class TokenizerShape(Section):
    """These settings fix the shape of the network, and are saved with it."""

    architecture: Literal["spectral", "labram"] = "spectral"
    """The network is either spectral, which is made for a few hours of EEG, or labram, which has
    LaBraM's architecture and objective."""
    codes: int = Field(1024, ge=2, le=65536)
    """The codebook holds this many codes. Each patch (one second of one channel) takes one of
    them."""
    levels: int = Field(1, ge=1, le=32)
    """Each patch gets this many codes. The first describes its spectrum, and about 8 are enough to
    decode its waveform."""
    code_width: int = Field(64, ge=2, le=4096)
    """Each code is a vector with this many dimensions."""
    width: Size = 128
    """Inside the transformers, each patch is a vector with this many dimensions."""
    heads: Size = 4
    """Each transformer block has this many attention heads. The number must divide width."""
    encoder_blocks: Size = 1
    """The encoder, which comes before the codebook, has this many transformer blocks."""
    decoder_blocks: Size = 1
    """The decoder, which predicts spectra from codes, has this many transformer blocks."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        return self


class TokenizerSettings(TrainingSettings, TokenizerShape):
    """The tokenizer learns, without labels, to turn each second of each channel into a code."""

    steps: int = Field(1200, ge=0)
    batch_size: int = Field(12, ge=2, le=MAX_BATCH_SIZE)
    optimizer: Optimizer = "muon"
    learning_rate: PositiveFloat = 3e-3
    schedule: Schedule = "trapezoid"
    log_every: PositiveInt = 50
    validate_every: PositiveInt = 500
    validation_windows: PositiveInt = 500
    earlier: str | None = Field(None, alias="from")
    """Training starts from this saved tokenizer or model, such as ../first/outputs/model, and keeps
    the shape of its network. With steps set to 0, it is reused as it is."""
    phase_weight: NonNegativeFloat = 0.02
    """The loss on the predicted phase has this weight. The loss on amplitude has a weight of 1."""
    commitment_weight: NonNegativeFloat = 4.0
    """The commitment loss, which pulls the encoder's output towards its code, has this weight.
    Above about a tenth of code_width, it keeps the encoder from learning."""
    codebook_decay: float = Field(0.95, gt=0, lt=1)
    """Each code is a moving average that keeps this share of its past at each batch. Lower values
    let the codes move faster."""
    final_codebook_decay: float | None = Field(0.995, gt=0, lt=1)
    """Over the second half of training the decay moves to this value, so that the codes settle.
    With null, it stays as it is."""
    revive_below: float = Field(0.2, ge=0, lt=1)
    """A code whose use falls below this share of the mean is moved onto a patch of the current
    batch. With 0, unused codes stay where they are."""
