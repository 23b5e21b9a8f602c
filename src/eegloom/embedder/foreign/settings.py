"""How params.yaml describes someone else's network."""

from typing import Annotated, Self

from pydantic import Field, JsonValue, PositiveFloat, model_validator

from eegloom.core.section import Section

NetworkName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]


class NetworkSettings(Section):
    braindecode: str | None = None
    """The network is braindecode's model of this name, such as EEGNet or CBraMod."""
    module: str | None = Field(None, pattern=r"^\w+(\.\w+)*[.:]\w+$")
    """Or it is the torch module with this import path, such as mylab.networks:Small."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments for the network, such as {drop_prob: 0.5}. The sizes it needs are filled in."""
    weights: str | None = None
    """It starts from the weights in this file or folder, or from those of a repository of the
    Hugging Face hub, such as braindecode/cbramod-pretrained."""
    frozen: bool | None = None
    """If true, it is not trained. With null, that is so if it has weights to start from."""
    learning_rate: PositiveFloat | None = None
    """It trains at this rate. With null, the rate is embedder.fine_tuning.learning_rate."""
    rate_hz: int | None = Field(None, ge=10, le=2000)
    """Its windows are resampled to this rate. With null, they keep preprocess.rate_hz."""
    scale_uv: PositiveFloat = 100.0
    """It reads microvolts divided by this. CBraMod and LaBraM were trained with 100."""
    channels: tuple[str, ...] | None = Field(None, min_length=1)
    """It reads these channels, in this order. With null, it reads all of the embedder's."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.braindecode) == bool(self.module):
            raise ValueError("give one of braindecode, with a name, and module, with a path")
        return self

    @property
    def is_frozen(self) -> bool:
        return bool(self.weights) if self.frozen is None else self.frozen

    @property
    def module_name(self) -> str:
        """The import path without the class."""
        return (self.module or "").replace(":", ".").rpartition(".")[0]
