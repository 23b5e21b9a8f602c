"""How a file is read."""

from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat

from eegloom.core.section import Section

Unit = Literal["V", "mV", "uV", "nV"]


class ReadingOptions(Section):
    unit: Unit | None = None
    """The files' true unit, if they state none or a wrong one."""
    gain: PositiveFloat = 1.0
    """Every sample is multiplied by this."""
    file_rate_hz: PositiveFloat | None = None
    """The sampling rate of text files that have no time column."""
    reader: str | None = None
    """The end of an MNE reader's name, such as ant for read_raw_ant. Else: by the extension."""
    reader_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments of MNE's reader, such as {data_format: int32}."""
    montage: str | None = None
    """The cap of numbered channels, such as biosemi64, GSN-HydroCel-129 or openbci8."""
    rename: dict[str, str] = Field(default_factory=dict)
    """Labels in the files and what they are, such as {Right AUX: POz}. This comes first."""
    channels: tuple[str, ...] | None = Field(None, min_length=1)
    """Keep only these, by their standard names."""
    reference: Literal["recorded", "average"] | tuple[str, ...] = "recorded"
    """recorded, average, or a list of channels whose mean is subtracted."""
