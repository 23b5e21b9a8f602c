"""Channel labels as devices write them, turned into standard electrode names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from eegloom.core.errors import EegloomError

# The rows of the 10-05 system, front to back.
_ROW_NAMES = (
    "N NFp Fp AFp AF AFF F FFC FFT FC FT FCC FTT C T CCP TTP CP TP CPP TPP P PPO PO POO O OI I"
)
_ROWS = {row.upper(): row for row in _ROW_NAMES.split()}
_ELECTRODE = re.compile(r"([A-Z]+?)(Z|(?:10|[1-9])H?)")
_RENAMED = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_EARS = {"A1", "A2", "M1", "M2"}
_REFERENCES = {"REF", "LE", "AR", "AV", "AVG", "CAR"}
_NOT_EEG = re.compile(
    r"E[CKMO]G|AUX|STATUS|STIM|TRIG|MARK|EVENT|RESP|TEMP|PULSE|PLETH|SPO2|SAO2|ACC|GYRO|COUNTER"
    r"|BATTERY|QUALITY|PHOTIC|^CQ",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Montage:
    """The channels kept from a file, sorted by name so that the file's order does not matter."""

    channels: tuple[str, ...]
    rows: tuple[int, ...]
    """Where each kept channel stands in the file."""
    recorded: tuple[str, ...]
    """Each kept channel's label in the file."""
    dropped: dict[str, str]
    """The reason for each label that was left out."""
    standard: bool
    """False for a cap whose channels keep their own names."""


def electrode(name: str) -> str | None:
    """The standard spelling of one electrode, or None if `name` is not one."""
    name = name.strip(" .").upper()
    name = _RENAMED.get(name, name)
    if name in _EARS:
        return name
    match = _ELECTRODE.fullmatch(name)
    return _ROWS[match[1]] + match[2].lower() if match and match[1] in _ROWS else None


def choose_montage(labels: Sequence[str]) -> Montage:
    """Decide, for the montage as a whole, which labels are EEG and what each is called."""
    dropped = {label: "not EEG" for label in labels if _NOT_EEG.search(label)}
    sites = {row: _sites(label) for row, label in enumerate(labels) if label not in dropped}
    standard = 2 * sum(map(bool, sites.values())) >= len(sites)
    references = {site[1:] for site in sites.values() if site and site[0] not in _EARS}
    shared_reference = len(references) == 1 and sum(map(bool, sites.values())) > 1

    kept: dict[str, int] = {}
    for row, site in sites.items():
        label = labels[row]
        name = "-".join(site[:1] if shared_reference else site) if standard else label.strip()
        if not name:
            dropped[label] = "not a known electrode"
        elif standard and len(site) == 2 and set(site) <= _EARS:
            dropped[label] = "a difference between references"
        elif name in kept:
            dropped[label] = f"a second channel named {name}"
        else:
            kept[name] = row
    if not kept:
        raise EegloomError(f"it has no EEG channel among: {', '.join(labels) or 'no channels'}")
    channels = tuple(sorted(kept))
    rows = tuple(kept[name] for name in channels)
    return Montage(channels, rows, tuple(labels[row] for row in rows), dropped, standard)


def _sites(label: str) -> tuple[str, ...]:
    """The electrode, or the pair, that a label names; empty if it names neither."""
    parts = re.sub(r"^\s*EEG[\s_:-]*", "", label, flags=re.IGNORECASE).split("-")
    if len(parts) == 2 and parts[1].strip(" .").upper() in _REFERENCES:
        parts.pop()
    sites = tuple(filter(None, map(electrode, parts)))
    return sites if len(sites) == len(parts) <= 2 else ()
