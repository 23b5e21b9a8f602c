"""Settings of the validate stage."""

from pydantic import Field, PositiveInt

from eegloom.core.section import Section


class EvaluationSettings(Section):
    groups: tuple[str, ...] = ("dataset", "subject")
    """Columns of recordings.csv whose values each get figures of their own."""
    resamples: int = Field(200, ge=20)
    """Of the test people, for the 95% intervals."""
    calibration_trials: PositiveInt = 5
    """Of each class, that a new person gives to adapt the probe to them."""
