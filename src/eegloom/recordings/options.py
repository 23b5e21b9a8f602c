"""How a file is read."""

from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat

from eegloom.core.section import Section
from eegloom.recordings.electrodes.channels import names_an_electrode

Unit = Literal["V", "mV", "uV", "nV"]


class ReadingOptions(Section):
    unit: Unit | None = None
    """Set the files' true unit (V, mV, uV or nV) if they state none or a wrong one."""
    gain: PositiveFloat = 1.0
    """Every sample is multiplied by this factor."""
    file_rate_hz: PositiveFloat | None = None
    """Set the sampling rate of arrays, and of text files that have no time column."""
    column_names: tuple[str, ...] | None = Field(None, min_length=1)
    """Name, in order, every column of a text file or channel of an array, such as [time, C3, C4,
    other]. A file that names electrodes itself keeps its own names."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """Set the unit (s, ms, us or ns) of a time column whose name does not state one."""
    events_column: str | None = None
    """Name the column, trigger channel or marker stream that holds the events' codes. By default,
    those with usual names such as trial_type, Marker and Status do."""
    stage_s: PositiveFloat | None = None
    """Set how many seconds each line of a list of sleep stages lasts, such as 30. With null, the
    list must span its recording."""
    reader: str | None = None
    """Name one of MNE's readers, such as ant for read_raw_ant. By default the extension decides."""
    reader_options: dict[str, JsonValue] = Field(default_factory=dict)
    """These arguments are passed to MNE's reader, such as {data_format: int32}. For a .mat
    file {variable: NAME} chooses a variable, and for XDF {stream: NAME} a stream."""
    montage: str | None = None
    """Name the cap of numbered channels, such as biosemi64, GSN-HydroCel-129 or openbci8."""
    standard_places_only: bool = False
    """With true, the sockets of that cap that lie at no place of the 10-10 system are left out."""
    rename: dict[str, str] = Field(default_factory=dict)
    """Map labels in the files to electrodes, such as {Right AUX: POz}. This overrules montage."""
    channels: tuple[str, ...] | None = Field(None, min_length=1)
    """Keep only these channels, such as [C3, Cz, C4]. By default all EEG channels are kept."""
    extra_channels: tuple[str, ...] = ()
    """The model also reads these channels that are not EEG, such as [EOG horizontal, EMG chin] for
    sleep staging. They are filtered as the EEG is, and keep their own reference."""
    eye_channels: tuple[str, ...] = ()
    """Name the EOG channels, such as [HEOG, VEOG], by which preprocess.clean removes eye movements.
    They serve for nothing else. By default, the electrodes beside the eyes stand in for them."""
    reference: Literal["recorded", "average"] | tuple[str, ...] = "recorded"
    """Choose recorded, average, or channels whose mean is subtracted, such as [M1, M2]."""

    @property
    def other_channels(self) -> list[str]:
        """The channels that are read although their labels name no electrode."""
        named = (*self.extra_channels, *self.eye_channels)
        return [label.strip() for label in named if not names_an_electrode(label)]
