"""A test of sleep stages, night by night: the hypnograms, and the usual summary of each."""

from dataclasses import replace
from typing import Any

import numpy as np

from eegloom.core.arrays import positions_by_number, spread_evenly
from eegloom.core.findings import Findings
from eegloom.targets.classes.classification import Classification
from eegloom.targets.classes.sleep import Night, are_sleep_stages, draw_hypnograms
from eegloom.targets.outcome import Outcome

_DRAWN_NIGHTS = 3


def with_nights(findings: Findings, outcome: Outcome) -> Findings:
    """Add nights.csv and hypnograms.png, if the outcome's classes are sleep stages."""
    steps_s = np.diff(outcome.windows.table["start_s"])
    epoch_s = float(np.median(steps_s[steps_s > 0])) if (steps_s > 0).any() else 0
    if not (isinstance(outcome, Classification) and are_sleep_stages(outcome.classes, epoch_s)):
        return findings
    (names, numbers), answers = outcome.windows.numbered("recording"), outcome.answers()
    rows: list[dict[str, Any]] = []
    drawn, chosen = {}, spread_evenly(len(names), _DRAWN_NIGHTS)
    for number, positions in enumerate(positions_by_number(numbers)):
        for kind in ("true", "predicted"):
            start_s = outcome.windows.table["start_s"][positions]
            night = Night(start_s, answers[kind][positions], epoch_s)
            rows.append({"recording": str(names[number]), "stages": kind} | night.summarise())
            if number in chosen:
                drawn[f"{names[number]}, {kind}"] = night
    figures = {**findings.figures, "hypnograms.png": draw_hypnograms(drawn)}
    return replace(findings, tables={**findings.tables, "nights.csv": rows}, figures=figures)
