"""Settings of `eegloom tune`."""

from typing import Self

from pydantic import Field, JsonValue, PositiveInt, model_validator

from eegloom.core.section import Section


class Range(Section):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and with log above 0")
        return self


Space = dict[str, list[JsonValue] | Range]
"""The choices or the range of each dotted key."""


class TuningSettings(Section):
    space: Space = Field(default_factory=dict)
    """eegloom tune searches these settings of embedder and preprocess, each among its choices or in
    its range, such as {embedder.bands: [20, 40], preprocess.low_pass_hz: {low: 20, high: 45}}. If
    this is empty, it searches some that suit the target."""
    trials: PositiveInt = 20
    """The search tries this many settings."""
    replaced: dict[str, JsonValue] = Field(default_factory=dict)
    """eegloom tune --apply keeps here the values that it replaced. While there are any, each fold
    of a cross-validation tunes anew from them, so that its test people have chosen nothing."""
