"""Settings of the train_embedder stage."""

from collections.abc import Sequence
from typing import Any, Literal, Self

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
from eegloom.corpus.store import EVENT
from eegloom.embedder.foreign.settings import NetworkName, NetworkSettings
from eegloom.metrics import METRICS
from eegloom.targets import TARGETS, TargetKind, possible_kinds
from eegloom.targets.base import Effort
from eegloom.targets.events.settings import CommandSettings, DetectionSettings
from eegloom.training.settings import (
    MAX_BATCH_SIZE,
    PartSettings,
    Precision,
    Size,
    TrainingSettings,
)

PARTS = ("time", "spectrum", "tokenizer", "phase", "compact", "encoder", "head", "loss")
"""What `embedder.parts` may name, whichever trunks are in use."""


class LossSettings(Section):
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments for the loss, such as {temperature: 0.1}. The sizes it needs are filled in."""
    weight: NonNegativeFloat = 1.0
    """The loss has this weight at the first step."""
    final_weight: NonNegativeFloat | None = None
    """If this is set, the weight moves evenly to it by the last step."""

    def weight_at(self, progress: float) -> float:
        """Return the weight once the share `progress` of the steps is done."""
        last = self.weight if self.final_weight is None else self.final_weight
        return self.weight + progress * (last - self.weight)


class AugmentSettings(Section):
    """Training windows can be changed at random. A value of 0 switches that change off."""

    noise_uv: NonNegativeFloat = 0.0
    """White noise with this standard deviation is added."""
    gain_db: NonNegativeFloat = 0.0
    """Each channel gets a random gain with this standard deviation."""
    channel_dropout: float = Field(0.0, ge=0, lt=1)
    """Each channel is zeroed with this probability."""
    mask_s: NonNegativeFloat = 0.0
    """A segment of this length is zeroed."""
    mixing: NonNegativeFloat = 0.0
    """Channels are mixed this strongly, alike for a label's windows, which makes up new people."""


class FineTuningSettings(Section):
    """The encoder trunk and other people's networks train like this, unless they are frozen."""

    learning_rate: PositiveFloat = 1e-3
    """Their top layer's rate reaches this peak. Their heads have the embedder's own rate."""
    head_share: float = Field(0.25, ge=0, le=1)
    """For this share of the steps, only the head of a pretrained one learns."""
    layer_decay: float = Field(0.75, gt=0, le=1)
    """Each layer of a pretrained one has this share of the rate of the layer above."""


class TrunkSizes(Section):
    highest_hz: int = Field(75, ge=4, le=100)
    """Trunks that read spectra do so from 1 Hz up to this frequency."""
    bands: Size = 40
    """Spectra are pooled into this many bands, narrow at first and then ever wider."""
    correlation_bands: Size = 4
    """The correlation trunk compares channels in this many bands."""
    spatial_filters: Size = 16
    """The spectrum trunk learns this many mixtures of channels."""
    time_filters: Size = 64
    """The time trunk learns this many filters."""
    tokenizer_outputs: Size = 8
    """The tokenizer trunk gives this many features for each channel."""
    max_channels: Size | None = 64
    """Of a denser cap, trunks with features for each channel or pair read this many, spread over
    the scalp. Trunks that mix the channels read them all. With null, every trunk does."""


class EmbedderSettings(TrainingSettings, TrunkSizes):
    steps: int | None = Field(None, ge=0)  # type: ignore[assignment]
    """Training takes this many optimizer steps, unless epochs is set. With null, it takes 400. If
    effort is best, it then takes enough for 100 epochs, from 400 to 1200."""
    batch_size: int = Field(48, ge=4, le=MAX_BATCH_SIZE)
    validate_every: PositiveInt = 100
    precision: Precision = "float32"  # Its layers are too small to gain from less.
    learning_rate: PositiveFloat = 5e-3
    parts: dict[str, PartSettings] = Field(
        default_factory=lambda: {
            "spectrum": PartSettings(rate_scale=6),
            "compact": PartSettings(rate_scale=2),
            "encoder": PartSettings(frozen=True),
        }
    )
    label: str = "subject"
    """The model predicts this column of recordings.csv. For trials, write event."""
    target: Literal["auto"] | TargetKind = "auto"
    """Is the label an identity (which new people enrol for), classes, or a value? With auto,
    subject is an identity, numbers such as ages are a value, and anything else is classes. With
    events, the model detects preprocess.events in continuous recordings."""
    effort: Effort = "standard"
    """For classes and values, quick fits fewer trunks than standard, and best also trains a
    network. For an identity, quick takes no gradient steps."""
    neighbours: bool | Literal["auto"] = "auto"
    """If true, neighbouring windows inform each other's classes, which suits classes that last.
    With auto, they do for sleep stages."""
    enrol_by: str = "session"
    """A person is enrolled by their first value in this column, and recognised in the others."""
    trunks: tuple[str, ...] = ("auto",)
    """These trunks give the features, and the readout finds which to trust. auto stands for those
    that suit the target, and others can be named beside it, as in [auto, tokenizer]."""
    networks: dict[NetworkName, NetworkSettings] = Field(default_factory=dict)
    """Other people's networks become trunks under these names, such as {cbramod: {braindecode:
    CBraMod, weights: braindecode/cbramod-pretrained}}. auto includes them."""
    phase: bool = False
    """If true, spectrum also brings the phase trunk: the phase locking of learned mixtures."""
    pretrained: bool = True
    """If false, the tokenizer trunk, the encoder trunk and the networks start from random weights
    and not the pretrained ones."""
    windows_per_label: int = Field(4, ge=2)
    """A batch has this many windows of each label, or more if there are too few labels."""
    losses: dict[str, LossSettings] = Field(
        default_factory=lambda: {"SupConLoss": LossSettings(arguments={"temperature": 0.1})},
        min_length=1,
    )
    """The trunks time, spectrum, phase and tokenizer learn from the weighted sum of these losses of
    pytorch-metric-learning."""
    miner: str | None = None
    """This miner of that library, such as MultiSimilarityMiner, picks the tuples to learn from."""
    miner_arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments for the miner, such as {epsilon: 0.1}."""
    hard_pool: Size = 1
    """Each step draws this many batches, and trains on each label's hardest windows among them."""
    best_by: str = "auto"
    """This validation metric picks the checkpoint that is kept. With auto, it is the least noisy:
    loss for an identity, and otherwise held_out_loss, which takes in all the folds."""
    best_is: Literal["highest", "lowest"] | None = None
    """Write highest or lowest to overrule the usual direction of that metric."""
    patience: PositiveInt | None = None
    """Training stops after this many validations with no better score."""
    int8: bool = False
    """If true, an int8 model is fine-tuned too, and both are exported as ONNX."""
    int8_steps: PositiveInt = 60
    """That fine-tuning takes this many steps, at a tenth of the learning rate."""
    whitening_windows: int = Field(4000, ge=10)
    """The readout chooses its hyperparameters and trunk weights on at most this many training
    windows, evenly spread. Their features are held in memory."""
    readout_windows: PositiveInt | None = 100_000
    """If there are more, the readout is at last fitted on up to this many, or with null on all.
    That takes time, and no more memory."""
    allow_collapsed_codebook: bool = False
    """If true, the tokenizer trunk is used even if the audit found the codebook collapsed.
    Otherwise auto leaves it out, and naming it in trunks is an error."""
    augment: AugmentSettings = AugmentSettings()
    fine_tuning: FineTuningSettings = FineTuningSettings()
    detection: DetectionSettings = DetectionSettings()
    commands: CommandSettings = CommandSettings()

    @model_validator(mode="before")
    @classmethod
    def _label_events(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("target") == "events":
            label = str(values.get("label", EVENT)).lower()
            if label not in ("subject", EVENT):
                raise ValueError(f"target is events, so label must be event, and not '{label}'")
            return {**values, "label": EVENT}
        return values

    @field_validator("label", "enrol_by")
    @classmethod
    def _lower_case_as_columns_are(cls, value: str) -> str:
        return value.lower()

    @model_validator(mode="after")
    def _check_best_by(self) -> Self:
        known = {"auto", "loss", "error"}
        for kind in self.possible_kinds:
            known |= {TARGETS[kind].best_by, *TARGETS[kind].validation_metrics}
        if self.best_by not in known:
            advice = suggest_spelling(self.best_by, known).rstrip(".")
            raise ValueError(
                f"best_by is '{self.best_by}', which '{self.label}' is not scored by. {advice}"
            )
        return self

    @model_validator(mode="after")
    def _check_are_classes(self) -> Self:
        if self.commands.idle and not (self.label == EVENT and "classes" in self.possible_kinds):
            raise ValueError("commands.idle is for classes of trials. Set label to event")
        if self.commands.idle and self.neighbours is True:
            raise ValueError("commands.idle cannot go with neighbours, which reads later windows")
        if self.neighbours is True and "classes" not in self.possible_kinds:
            raise ValueError(f"neighbours is for classes, which '{self.label}' is not taken as")
        return self

    @property
    def possible_kinds(self) -> Sequence[TargetKind]:
        """The kinds of target that these settings allow. Of several, the labels decide."""
        return possible_kinds(self.label) if self.target == "auto" else [self.target]

    @property
    def may_use_tokenizer(self) -> bool:
        is_suited = any("tokenizer" in TARGETS[kind].trunks for kind in self.possible_kinds)
        return "tokenizer" in self.trunks or ("auto" in self.trunks and is_suited)

    @property
    def may_use_encoder(self) -> bool:
        return "auto" in self.trunks or "encoder" in self.trunks

    @property
    def chosen_networks(self) -> dict[str, NetworkSettings]:
        """The networks that `trunks` names or stands for."""
        named = self.networks if "auto" in self.trunks else self.trunks
        return {name: network for name, network in self.networks.items() if name in named}

    def is_frozen(self, part: str) -> bool:
        return self.parts.get(part, PartSettings()).frozen

    @property
    def tunes_metric_learning(self) -> bool:
        """Whether any setting is changed that only trunks with a metric loss would heed."""
        names = {"losses", "miner", "miner_arguments", "hard_pool", "phase"}
        return self.model_dump(include=names) != EmbedderSettings().model_dump(include=names)

    @property
    def highest_is_best(self) -> bool:
        if self.best_is:
            return self.best_is == "highest"
        return self.best_by in METRICS and METRICS[self.best_by].higher_is_better
