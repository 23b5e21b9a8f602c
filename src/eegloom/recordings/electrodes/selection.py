"""Selecting and renaming the channels of a file, by its header and by the settings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from eegloom.core.errors import EegloomError, format_list
from eegloom.recordings.electrodes.caps import cap_electrodes, socket_positions
from eegloom.recordings.electrodes.channels import (
    Montage,
    choose_montage,
    electrodes_of,
    names_an_electrode,
    standard_name,
)
from eegloom.recordings.electrodes.head_frame import Position
from eegloom.recordings.options import ReadingOptions
from eegloom.recordings.source import MARKED_BAD, MAX_RATE_HZ, MIN_RATE_HZ, NOT_CALIBRATED, Channel
from eegloom.recordings.units import microvolts_per


def name_channels(channels: Sequence[Channel], options: ReadingOptions) -> Montage:
    """Return the usable EEG channels, after preprocess.rename and preprocess.montage."""
    fastest_hz = max(channel.rate_hz for channel in channels)
    if fastest_hz < MIN_RATE_HZ:
        raise EegloomError(
            f"it is sampled at {fastest_hz:g} Hz, too slowly: EEG needs {MIN_RATE_HZ} Hz. "
            "Export or record every sample"
        )
    renames = _list_renames(options)
    sockets = cap_electrodes(options.montage) if options.montage else {}
    other_sockets = {}
    if not options.standard_places_only and options.montage:
        other_sockets = socket_positions(options.montage)
    names, unusable = {}, {}
    for row, channel in enumerate(channels):
        label = channel.label.strip().lower()
        fault = _find_fault(channel, options)
        reason = fault or channel.unusable
        if options.events_column and label == options.events_column.lower():
            reason = reason or "not EEG"
        if reason:
            unusable[row] = reason
        # A rename overrules what a channel seems to be, but not that it is broken.
        is_broken = bool(fault) or reason in (MARKED_BAD, NOT_CALIBRATED)
        if label in renames and not is_broken:
            names[row] = options.rename.get(channel.label, renames[label])
        elif label in sockets and not reason:
            names[row] = sockets[label]
        elif label in other_sockets and not reason:
            # The socket C3 of a dense cap is not the electrode C3.
            socket = channel.label.strip()
            names[row] = f"socket {socket}" if names_an_electrode(socket) else socket
        elif sockets and not reason:
            unusable[row] = f"at no standard place of {options.montage}"
    if sockets and not names:
        raise EegloomError(
            f"none of its channels is a socket of {options.montage} (preprocess.montage)"
        )
    montage = choose_montage([channel.label for channel in channels], names, unusable)
    if options.unit or montage.standard:
        return montage
    # Where labels cannot tell EEG from other sensors, the few channels without a unit are not EEG.
    with_unit = [
        name
        for name, row in zip(montage.channels, montage.rows, strict=True)
        if channels[row].unit or row in names or names_an_electrode(name)
    ]
    is_most = 2 * len(with_unit) > len(montage.channels)
    return montage.select(with_unit, "it has no unit, unlike the EEG") if is_most else montage


def name_labels(labels: Sequence[str], options: ReadingOptions) -> Montage:
    """Return the channels that `name_channels` keeps, if only their labels are known."""
    return name_channels([Channel(label, "uV", MIN_RATE_HZ) for label in labels], options)


def rename_to_keep_all(labels: Sequence[str], options: ReadingOptions) -> dict[str, str]:
    """Return a preprocess.rename under which none of these channels is left out for its name."""
    kept = {}
    with suppress(EegloomError):  # No label may look like EEG.
        montage = name_labels(labels, options)
        kept = dict(zip(montage.rows, montage.channels, strict=True))
    if len(kept) == len(labels):
        return options.rename
    renames = _list_renames(options)
    names = [
        kept.get(row) or standard_name(renames.get(label.strip().lower(), label))
        for row, label in enumerate(labels)
    ]
    clashing = [
        repr(labels[row]) for row, name in enumerate(names) if not name or names.count(name) > 1
    ]
    if clashing:
        raise EegloomError(
            f"The channels {format_list(clashing)} have no name of their own: they are empty, or "
            "name one electrode. Give each another name."
        )
    return options.rename | dict(zip(labels, names, strict=True))


def select_channels(montage: Montage, options: ReadingOptions) -> Montage:
    """Keep the channels of preprocess.channels, and those that preprocess.reference needs."""
    references = () if isinstance(options.reference, str) else options.reference
    missing = [name for name in references if standard_name(name) not in montage.channels]
    if missing:
        raise EegloomError(f"it lacks {', '.join(missing)}, which preprocess.reference names")
    if options.channels is None:
        return montage
    wanted = set(map(standard_name, options.channels))
    if wanted.isdisjoint(montage.channels):
        raise EegloomError(
            f"it has none of preprocess.channels, but {format_list(montage.channels)}"
        )
    needed = (*references, *options.extra_channels, *options.eye_channels)
    return montage.select(wanted | set(map(standard_name, needed)), "not in preprocess.channels")


def select_positions(
    stated: Mapping[str, Position], montage: Montage, channels: Sequence[Channel]
) -> dict[str, Position]:
    """Return the stated positions of the montage's electrodes, under their names in the montage.

    A position is stated for one of the file's `channels` by its label, or else for an electrode by
    its name, as when BIDS lists Fp1 and F7 for the channel Fp1-F7.
    """
    labels = {channel.label for channel in channels}
    by_electrode = {standard_name(name): xyz for name, xyz in stated.items() if name not in labels}
    positions = {}
    for channel, label in zip(montage.channels, montage.recorded, strict=True):
        for name in electrodes_of(channel):
            if name == channel and label in stated:
                positions[name] = stated[label]
            elif name in by_electrode:
                positions.setdefault(name, by_electrode[name])
    return positions


def _list_renames(options: ReadingOptions) -> dict[str, str]:
    """Map each label that the settings mention, in lower case, to its channel's name."""
    renames = {name: name for name in options.other_channels} | options.rename
    return {label.strip().lower(): name for label, name in renames.items()}


def _find_fault(channel: Channel, options: ReadingOptions) -> str:
    """Return why a channel's rate or unit cannot be that of EEG, or "" if both can."""
    if not MIN_RATE_HZ <= channel.rate_hz <= MAX_RATE_HZ:
        return f"sampled at {channel.rate_hz:g} Hz, outside {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz"
    if channel.unit and not options.unit and not microvolts_per(channel.unit):
        return f"its unit, {channel.unit}, is no voltage; preprocess.unit overrides it"
    return ""
