"""Channel labels as devices write them, turned into standard electrode names."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from eegloom.core.errors import EegloomError, format_list
from eegloom.recordings.units import microvolts_per

# The rows of the 10-05 system, front to back.
_ROW_NAMES = (
    "N NFp Fp AFp AF AFF F FFC FFT FC FT FCC FTT C T CCP TTP CP TP CPP TPP P PPO PO POO O OI I"
)
_ROW_SPELLINGS = {row.upper(): row for row in _ROW_NAMES.split()}
_ELECTRODE = re.compile(r"([A-Z]+?)(Z|(?:10|[1-9])H?)")
_MODERN_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_OLD_NAMES = {modern: old for old, modern in _MODERN_NAMES.items()}
_NEAR_THE_EYES = {"Fp1", "Fpz", "Fp2", "AF7", "AF8", "AF9", "AF10", "F7", "F8", "F9", "F10"}
_EARS = {"A1", "A2", "M1", "M2"}
# Label suffixes that are not electrodes, and the reference that each one states.
_REFERENCE_SUFFIXES = {
    "REF": None,
    "LE": "LE",
    "AR": "average",
    "AV": "average",
    "AVG": "average",
    "CAR": "average",
}
_NOT_EEG = re.compile(
    r"E[CKMO]G|AUX|STATUS|^STI|STIM|TRIG|MARK|EVENT|RESP|TEMP|PULSE|PLETH"
    r"|SPO2|SAO2|ACC|GYRO|COUNTER|BATTERY|QUALITY|PHOTIC|^CQ|INDEX|TIME|NOT USED"
    r"|DIGITAL|ANALOG|ERGO|GSR|^EXG\d|^MOT|VALIDATION|HEADBAND|^ELEMENTS"
    r"|CHIN|SNORE|^LEG|^[LR]OC\b|FLOW|THOR|ABDO|^DC ?\d|^EQ[_.]|INTERPOLATED|^UNNAMED|SAMPLING"
    r"|POSITION|LIGHT|SOUND|NASAL|^SUM$|^H\.?R\.?$"
    r"|^(DELTA|THETA|ALPHA|BETA|GAMMA|HSI|POW)[_.]"
    r"|^(LABEL|CLASS|TARGET|OTHER|SUBJECT|SESSION|TRIAL|EPOCH|CONDITION|STATE|TASK)",
    re.IGNORECASE,
)
_MIN_SERIES_LENGTH = 6
_SOCKET = re.compile(r"(EXG CHANNEL|CH(AN(NEL)?)?|[A-Z]{1,2})?[ _-]?\d+[A-Z]{0,2}(-REF)?")
_BANK_AND_NUMBER = re.compile(r"[A-Z]\d+\b")
_SPACER = re.compile(r"[-._\s]*|[-.]-\d+")  # MNE numbers equal labels, and so turns "-" into "--0".


@dataclass(frozen=True)
class Montage:
    """The channels kept from a file, sorted by name so that the file's order does not matter."""

    channels: tuple[str, ...]
    rows: tuple[int, ...]
    """Each kept channel's index in the file."""
    recorded: tuple[str, ...]
    """Each kept channel's label in the file."""
    dropped: dict[str, str]
    """Each label that was left out, and the reason."""
    standard: bool
    """Whether the channels have standard names. Those of a numbered cap keep their labels."""

    def select(self, wanted: Collection[str], reason: str) -> "Montage":
        """Return a montage of the `wanted` channels, which drops the others for `reason`."""
        kept = [n for n, channel in enumerate(self.channels) if channel in wanted]
        dropped = {label: reason for n, label in enumerate(self.recorded) if n not in kept}
        return Montage(
            channels=tuple(self.channels[n] for n in kept),
            rows=tuple(self.rows[n] for n in kept),
            recorded=tuple(self.recorded[n] for n in kept),
            dropped=self.dropped | dropped,
            standard=self.standard or all(map(self._is_mapped, kept)),
        )

    def _is_mapped(self, index: int) -> bool:
        """Return whether a channel was given an electrode's name, which a socket's label is not."""
        channel = self.channels[index]
        return names_an_electrode(channel) and channel != self.recorded[index].strip()


def electrode(name: str) -> str | None:
    """Return the standard spelling of an electrode's name, or None if `name` is no electrode."""
    name = modern_name(name.strip(" .").upper())
    if name in _EARS:
        return name
    match = _ELECTRODE.fullmatch(name)
    if match and match[1] in _ROW_SPELLINGS:
        return _ROW_SPELLINGS[match[1]] + match[2].lower()
    return None


def names_an_electrode(label: str) -> bool:
    """Return whether a label names an electrode or a pair of them, in any spelling."""
    return bool(_parse_label(label))


def are_standard_labels(labels: Sequence[str]) -> bool:
    """Return whether labels name electrodes, and not the sockets of a cap."""
    try:
        return choose_montage(labels).standard
    except EegloomError:
        return False


def is_not_eeg(label: str) -> bool:
    """Return whether a label names another kind of sensor, or a device's status channel."""
    return bool(_NOT_EEG.search(label))


def is_near_the_eyes(channel: str) -> bool:
    return not _NEAR_THE_EYES.isdisjoint(electrodes_of(channel))


def electrodes_of(channel: str) -> tuple[str, ...]:
    """Return the two electrodes of a bipolar channel, or else just the channel's name."""
    names = tuple(channel.split("-"))
    if len(names) == 2 and all(electrode(name) == name for name in names):
        return names
    return (channel,)


def modern_name(channel: str) -> str:
    """Return T7, T8, P7 or P8 for T3 to T6, and any other name as it is."""
    return _MODERN_NAMES.get(channel, channel)


def recorded_names(channels: Sequence[str], recorded: Sequence[str]) -> tuple[str, ...]:
    """Return the standard names, but with T3 to T6 wherever the file's labels use those."""
    names = []
    for channel, label in zip(channels, recorded, strict=True):
        old_name = _OLD_NAMES.get(channel)
        names.append(old_name if old_name and old_name in label.upper() else channel)
    return tuple(names)


def standard_name(label: str) -> str:
    """Spell one label, such as a name in the settings, as `choose_montage` would."""
    return "-".join(_parse_label(label)) or label.strip()


def shared_reference(montage: Montage) -> str | None:
    """Return the reference that the labels of all scalp channels end in, such as A1 or LE."""
    references = set()
    for channel, label in zip(montage.channels, montage.recorded, strict=True):
        words = _split_label(label)
        if channel in _EARS:
            continue
        if len(words) != 2 or len(electrodes_of(channel)) == 2:
            return None
        other = None if microvolts_per(words[1]) or not electrode(words[0]) else words[1]
        references.add(_REFERENCE_SUFFIXES.get(words[1], electrode(words[1]) or other))
    return references.pop() if len(references) == 1 else None


def choose_montage(
    labels: Sequence[str],
    names: Mapping[int, str] | None = None,
    unusable: Mapping[int, str] | None = None,
) -> Montage:
    """Decide, for the montage as a whole, which labels are EEG and what each is called.

    `names` and `unusable` are keyed by index in `labels`. A channel in `names` is kept under that
    name, whatever its label. A channel in `unusable` is left out for that reason.
    """
    names = names or {}
    reasons = dict(unusable or {})
    reasons |= {row: "not EEG" for row, label in enumerate(labels) if is_not_eeg(label)}
    reasons = {row: reason for row, reason in reasons.items() if row not in names}
    possible = {row: label for row, label in enumerate(labels) if row not in reasons}
    suffix = _find_reference_suffix(possible.values())
    parsed = {row: _parse_label(label, suffix) for row, label in possible.items()}

    recognised = [electrodes for electrodes in parsed.values() if electrodes]
    on_scalp = [electrodes for electrodes in recognised if electrodes[0] not in _EARS]
    sockets = _find_sockets({row: labels[row] for row, known in parsed.items() if not known})
    # A numbered cap has sockets called A1 and C3 too, but most are not electrode names.
    has_pairs = any(len(electrodes) == 2 for electrodes in on_scalp)
    is_standard = bool(on_scalp) and (has_pairs or len(recognised) >= len(sockets))
    has_one_reference = len(on_scalp) > 1 and len({pair[1:] for pair in on_scalp}) == 1
    has_banks = any(_is_bank_and_number(labels[row]) for row in sockets)
    says_eeg = {row for row, label in possible.items() if "EEG" in label.upper()}

    kept: dict[str, int] = {}
    # Channels that the user has named come first, so that they win when two have one name.
    for row in sorted(parsed, key=lambda row: row not in names):
        electrodes = parsed[row]
        if row in names:
            name = standard_name(names[row])
        elif is_standard or (electrodes and on_scalp and not has_banks):
            name = "-".join(electrodes[:1] if has_one_reference else electrodes)
            if len(electrodes) == 2 and set(electrodes) <= _EARS:
                reasons[row] = "a difference between references"
        elif _SPACER.fullmatch(labels[row]) or (
            not electrodes
            and row not in sockets
            and (on_scalp or (says_eeg and row not in says_eeg))
        ):
            name = ""
        else:
            name = labels[row].strip()
        if not name:
            reasons[row] = "not a known electrode"
        elif name in kept:
            reasons[row] = f"a second channel named {name}"
        if row not in reasons:
            kept[name] = row

    dropped = {labels[row]: reasons[row] for row in sorted(reasons)}
    if not kept:
        listing = format_list(f"{label} ({reason})" for label, reason in dropped.items())
        raise EegloomError(
            f"it has no EEG channel among: {listing}. preprocess.rename can name one"
        )
    channels = tuple(sorted(kept))
    rows = tuple(kept[name] for name in channels)
    return Montage(
        channels=channels,
        rows=rows,
        recorded=tuple(labels[row] for row in rows),
        dropped=dropped,
        standard=is_standard or all(row in names for row in rows),
    )


def _find_reference_suffix(labels: Collection[str]) -> str | None:
    """Return the word that follows the electrode in most labels, as CS2 does in C3-CS2.

    That word is the reference, although it is not a known electrode.
    """
    split = [words for words in map(_split_label, labels) if electrode(words[0])]
    suffixes = Counter(words[1] for words in split if len(words) == 2 and not electrode(words[1]))
    suffix, count = max(suffixes.items(), key=lambda item: item[1], default=(None, 0))
    return suffix if count > max(1, len(split) / 2) else None


def _is_bank_and_number(label: str) -> bool:
    """Return whether a label is like B17, beside which C3 is a socket as well."""
    return bool(_BANK_AND_NUMBER.match(_strip_prefix(label).strip().upper()))


def _find_sockets(labels: Mapping[int, str]) -> set[int]:
    """Return the rows whose labels are like a cap's: as E17 is, or in a long numbered series."""
    bare = {row: _strip_prefix(label).strip(" .").upper() for row, label in labels.items()}
    series = {row: re.sub(r"\d+", "#", label) for row, label in bare.items()}
    lengths = Counter(series.values())
    return {
        row
        for row, label in bare.items()
        if (_SOCKET.fullmatch(label) or lengths[series[row]] >= _MIN_SERIES_LENGTH)
        and series[row] != "X#"  # That is the usual name of an amplifier's extra inputs.
    }


def _strip_prefix(label: str) -> str:
    return re.sub(r"^\s*(EEG|RAW)[\s_.:-]*", "", label, flags=re.IGNORECASE)


def _split_label(label: str) -> list[str]:
    """Split a label such as "EEG Fp1-Ref", "C3/A2" or "F3:M2" into words in upper case."""
    return [word.strip(" .()").upper() for word in re.split(r"[-/:_]", _strip_prefix(label))]


def _parse_label(label: str, reference: str | None = None) -> tuple[str, ...]:
    """Return the one or two electrodes that a label names, or none if it is anything else."""
    words = _split_label(label)
    if len(words) == 2 and (words[1] in _REFERENCE_SUFFIXES or words[1] == reference):
        words.pop()
    electrodes = tuple(filter(None, map(electrode, words)))
    return electrodes if len(electrodes) == len(words) and len(words) <= 2 else ()
