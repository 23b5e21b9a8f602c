"""What the user asks of a detector of events, and of a BCI's commands."""

from typing import Literal

from pydantic import Field, PositiveFloat

from eegloom.core.section import Section

Scoring = Literal["szcore", "overlap"]


class DetectionSettings(Section):
    """These apply if the target is events."""

    false_alarms_per_hour: PositiveFloat | None = None
    """The detector finds as many events as it can at this rate of false alarms on held-out people.
    With null, it aims for the best F1."""
    scoring: Literal["auto"] | Scoring = "auto"
    """With szcore, events are scored as seizures are. With overlap, each detection matches at most
    one event. auto takes szcore for events that last 10 s or more and lie minutes apart."""
    least_overlap: float = Field(0.3, gt=0, le=1)
    """With overlap, a hit needs this intersection over union."""


class CommandSettings(Section):
    """These turn the classes of cued trials into the commands of a BCI."""

    idle: str | None = None
    """This class, such as rest, is no command. With null, a stream gives only probabilities."""
    false_per_minute: PositiveFloat = 1.0
    """Held-out people get at most this many commands in a minute of the idle class."""
    refractory_s: float = Field(1, ge=0, le=60)
    """No command follows another within this many seconds."""
