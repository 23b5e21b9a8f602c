"""Channel labels as devices write them, turned into standard electrode names."""

import re
from collections.abc import Collection, Mapping, Sequence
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
    r"E[CKMO]G|AUX|STATUS|^STI|STIM|TRIG|MARK|EVENT|RESP|TEMP|PULSE|PLETH"
    r"|SPO2|SAO2|ACC|GYRO|COUNTER|BATTERY|QUALITY|PHOTIC|^CQ|INDEX|TIME|NOT USED"
    r"|DIGITAL|ANALOG|ERGO|GSR|^EXG\d|^MOT|VALIDATION|HEADBAND|^ELEMENTS"
    r"|^(DELTA|THETA|ALPHA|BETA|GAMMA|HSI|POW)[_.]"
    r"|^(LABEL|CLASS|TARGET|OTHER|SUBJECT|SESSION|TRIAL|EPOCH|CONDITION|STATE|TASK)",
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

    def only(self, wanted: Collection[str], reason: str) -> "Montage":
        columns = list(zip(self.channels, self.rows, self.recorded, strict=True))
        channels, rows, recorded = zip(*(c for c in columns if c[0] in wanted), strict=True)
        others = {label: reason for name, _, label in columns if name not in wanted}
        return Montage(channels, rows, recorded, self.dropped | others, self.standard)


def electrode(name: str) -> str | None:
    """The standard spelling of one electrode, or None if `name` is not one."""
    name = name.strip(" .").upper()
    name = _RENAMED.get(name, name)
    if name in _EARS:
        return name
    match = _ELECTRODE.fullmatch(name)
    return _ROWS[match[1]] + match[2].lower() if match and match[1] in _ROWS else None


def modern_name(channel: str) -> str:
    return _RENAMED.get(channel, channel)


def recorded_names(channels: Sequence[str], recorded: Sequence[str]) -> tuple[str, ...]:
    """Standard names, but T3 to T6 where the file has those."""
    old = {new: name for name, new in _RENAMED.items()}
    pairs = zip(channels, recorded, strict=True)
    return tuple(old[c] if c in old and old[c] in label.upper() else c for c, label in pairs)


def standard_name(label: str) -> str:
    """As `choose_montage` would spell it, for names in settings."""
    return "-".join(_sites(label)) or label.strip()


def choose_montage(
    labels: Sequence[str],
    names: Mapping[int, str] | None = None,
    unusable: Mapping[int, str] | None = None,
) -> Montage:
    """Decide, for the montage as a whole, which labels are EEG and what each is called.

    Rows in `names` have those names, whatever else holds. Rows in `unusable` are left out.
    """
    names = names or {}
    reasons = {row: "not EEG" for row, label in enumerate(labels) if _NOT_EEG.search(label)}
    reasons = {
        row: why for row, why in (dict(unusable or {}) | reasons).items() if row not in names
    }
    sites = {row: _sites(label) for row, label in enumerate(labels) if row not in reasons}
    # A numbered cap has sockets called A1 and C3 too, but most of its labels are no electrodes.
    scalp = [site for site in sites.values() if site and site[0] not in _EARS]
    standard = bool(scalp) and 2 * sum(map(bool, sites.values())) >= len(sites)
    shared_reference = len(scalp) > 1 and len({site[1:] for site in scalp}) == 1

    kept: dict[str, int] = {}
    for row in sorted(sites, key=lambda row: row not in names):
        site = sites[row]
        name = "-".join(site[:1] if shared_reference else site) if standard else labels[row].strip()
        if row in names:
            name = standard_name(names[row])
        elif standard and len(site) == 2 and set(site) <= _EARS:
            reasons[row] = "a difference between references"
        if not name:
            reasons[row] = "not a known electrode"
        elif name in kept:
            reasons[row] = f"a second channel named {name}"
        if row not in reasons:
            kept[name] = row
    dropped = {labels[row]: reasons[row] for row in sorted(reasons)}
    if not kept:
        listed = ", ".join(f"{label} ({why})" for label, why in dropped.items())
        raise EegloomError(
            f"it has no EEG channel among: {listed:.500}. preprocess.rename can name one"
        )
    channels = tuple(sorted(kept))
    rows = tuple(kept[name] for name in channels)
    named = standard or all(row in names for row in rows)
    return Montage(channels, rows, tuple(labels[row] for row in rows), dropped, named)


def _sites(label: str) -> tuple[str, ...]:
    """The electrode, or the pair, that a label names; empty if it names neither."""
    parts = re.sub(r"^\s*(EEG|RAW)[\s_.:-]*", "", label, flags=re.IGNORECASE).split("-")
    if len(parts) == 2 and parts[1].strip(" .").upper() in _REFERENCES:
        parts.pop()
    sites = tuple(filter(None, map(electrode, parts)))
    return sites if len(sites) == len(parts) <= 2 else ()
