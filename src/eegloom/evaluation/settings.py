"""Settings of the validate stage."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, field_validator

from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.core.section import Section
from eegloom.embedder.foreign.settings import NetworkName, NetworkSettings

_USUAL_COVARIATES = ("age", "sex", "gender", "site")


class EvaluationSettings(Section):
    groups: tuple[str, ...] = ("dataset", "subject")
    """Each value in these columns of recordings.csv is also scored by itself."""
    covariates: tuple[str, ...] | None = None
    """Each of these columns, such as [age, site], is a control and gives subgroups. With null, they
    are whichever of age, sex, gender and site the recordings have."""
    positive_class: str | None = None
    """If each person has one class, sensitivity and specificity are given for this one. With null,
    it is the other of two classes if one has a name such as control or healthy."""
    positive_above: float = Field(0.5, gt=0, lt=1)
    """A person counts as positive if that class's mean probability is above this. Choose it before
    you see a test."""
    average_channels: tuple[str, ...] = ()
    """The class averages are drawn at these channels, such as [Fz, Cz, Pz]. By default they are
    drawn at the one where the classes differ most."""
    figure_format: Literal["svg", "pdf"] = "svg"
    """The figures for a paper have this format."""
    folds: Literal[0] | Annotated[int, Field(ge=2)] = 3
    """A study of classes, a value or events is also cross-validated in this many folds, if it tests
    fewer than 20 people and recordings.csv does not name them. With 0, it is not."""
    resamples: int = Field(200, ge=20, le=100_000)
    """The 95% intervals come from this many resamples of the test people."""
    calibration_trials: PositiveInt = 5
    """validation.json gives the gain from calibrating with this many labelled trials of each
    class. The report also shows other amounts."""
    dependence_windows: int = Field(300, ge=0)
    """For classes and values, this many test windows show which electrodes, times and bands the
    model depends on. With 0, that is left out."""
    eegnet_steps: int = Field(600, ge=0)
    """For classes and values, braindecode's EEGNet is trained for this many steps as a baseline, if
    braindecode is installed. With 0, it is left out."""
    fewer_channels_windows: int = Field(400, ge=0)
    """This many test windows show what a cap with half or a quarter of the channels costs. With 0,
    that is left out."""
    twin: bool | Literal["auto"] = "auto"
    """If true, a model with a pretrained trunk is trained again from random weights, to show what
    pretraining brought. With auto, that is done unless the only such trunk is the tokenizer."""
    rivals: dict[NetworkName, NetworkSettings] = Field(default_factory=dict)
    """These networks are trained and scored beside the model, such as {shallow: {braindecode:
    ShallowFBCSPNet}}. They are described as in embedder.networks."""
    rival_steps: int = Field(1000, ge=0)
    """Each of those that is not frozen trains for this many steps."""

    @field_validator("groups", "covariates")
    @classmethod
    def _lower_case_as_columns_are(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names and tuple(name.lower() for name in names)

    def choose_covariates(self, columns: Collection[str], label: str) -> list[str]:
        named = _USUAL_COVARIATES if self.covariates is None else self.covariates
        return [name for name in named if name in columns and name != label]

    def check_positive_class(self, classes: Collection[str]) -> None:
        if classes and self.positive_class not in (None, *classes):
            raise EegloomError(
                f"evaluation.positive_class is '{self.positive_class}', which is no class. "
                f"{suggest_spelling(str(self.positive_class), classes)}"
            )
