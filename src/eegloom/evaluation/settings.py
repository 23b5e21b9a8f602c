"""Settings of the validate stage."""

from pydantic import Field, PositiveInt

from eegloom.core.section import Section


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
