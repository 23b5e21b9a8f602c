"""What `eegloom live` shows: a panel in a terminal, or else a line of JSON for each answer."""

import json
import math

from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from eegloom.model.live.session import FLOWING, LiveAnswer

_STYLES = {"good": "green", "bad": "bold red", "missing": "dim"}


def format_answer(answer: LiveAnswer, electrodes: dict[str, str], *, simulated: bool) -> str:
    values = {name: None if math.isnan(v) else round(v, 4) for name, v in answer.values.items()}
    line = answer._asdict() | {"time_s": round(answer.time_s, 4), "values": values}
    line["predicted"] = answer.predicted if answer.answered else None
    line["bad_electrodes"] = [name for name, state in electrodes.items() if state == "bad"]
    return json.dumps(line | {"simulated": simulated})


class Panel:
    """It remembers the latest answer and command, to draw them."""

    def __init__(self) -> None:
        self._answer: LiveAnswer | None = None
        self._command = ""

    def __call__(self, answer: LiveAnswer) -> None:
        self._answer, self._command = answer, answer.command or self._command

    def draw(self, status: str, electrodes: dict[str, str]) -> Group:
        """An answer is shown only while the samples flow, so that an old one misleads nobody."""
        names = (
            Text(name if state == "good" else f"{name} ({state})", _STYLES[state])
            for name, state in electrodes.items()
        )
        table = Table.grid(padding=(0, 2))
        if (answer := self._answer) and answer.answered and status == FLOWING:
            for name, value in answer.values.items():
                bar = [ProgressBar(1, value, width=30)] if len(answer.values) > 1 else []
                table.add_row(Text(name, "bold" * (name == answer.predicted)), f"{value:.2f}", *bar)
        else:
            table.add_row("No answer")
        command = [Text(f"Last command: {self._command}")] if self._command else []
        return Group(Text(status), Text(" ").join(names), table, *command)
