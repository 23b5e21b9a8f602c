"""Settings of the validate stage."""

from typing import Literal

from pydantic import Field, PositiveInt

from eegloom.core.section import Section
from eegloom.embedder.foreign.settings import NetworkName, NetworkSettings


class EvaluationSettings(Section):
    groups: tuple[str, ...] = ("dataset", "subject")
    """Each value in these columns of recordings.csv is also scored by itself."""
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
