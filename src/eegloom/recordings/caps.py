"""Numbered caps: which socket is which electrode."""

from functools import cache

import numpy as np

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, suggest_spelling

_OPENBCI = "Fp1 Fp2 C3 C4 P7 P8 O1 O2 F7 F8 F3 F4 T7 T8 P3 P4"
_MAX_DEGREES = 9  # Half the distance between neighbours of the 10-10 system.


@cache
def cap_electrodes(cap: str) -> dict[str, str]:
    """Each socket's label in lower case, and its electrode. Dense caps have sockets with none."""
    if cap in ("openbci8", "openbci16"):
        names = _OPENBCI.split()[: int(cap.removeprefix("openbci"))]
        return {f"exg channel {number}": name for number, name in enumerate(names)}
    from mne.channels import get_builtin_montages, make_standard_montage  # Slow to import.

    if cap not in get_builtin_montages():
        known = [*get_builtin_montages(), "openbci8", "openbci16"]
        raise EegloomError(
            f"preprocess.montage is '{cap}'. {suggest_spelling(cap, known).rstrip('.')}"
        )
    sockets = make_standard_montage(cap).ch_names
    if cap in ("biosemi16", "biosemi32", "biosemi64"):  # MNE lists their electrodes by socket.
        return {f"{'ab'[n // 32]}{n % 32 + 1}": name for n, name in enumerate(sockets)}
    # MNE draws BioSemi's caps on a sphere, and the others on a head.
    electrodes, places = _directions("biosemi64" if "biosemi" in cap else "colin27_1020")
    sockets, socket_places = _directions(cap)
    nearness = socket_places @ places.T
    return {
        socket.lower(): electrodes[nearest]
        for row, (socket, nearest) in enumerate(zip(sockets, nearness.argmax(1), strict=True))
        if nearness[:, nearest].argmax() == row
        and nearness[row, nearest] > np.cos(np.radians(_MAX_DEGREES))
    }


def scalp_map_positions(channels: list[str]) -> dict[str, tuple[float, float]]:
    """From above, with the nose and the ears on the unit circle. A pair lies between its two."""
    known = dict(zip(*_directions("spherical_1005"), strict=True))
    places = {}
    for name in channels:
        if all(site in known for site in name.split("-")):
            x, y, z = np.sum([known[site] for site in name.split("-")], axis=0)
            radius, angle = np.arctan2(np.hypot(x, y), z) / (np.pi / 2), np.arctan2(y, x)
            places[name] = radius * np.cos(angle), radius * np.sin(angle)
    return places


@cache
def _directions(cap: str) -> tuple[list[str], Array]:
    """Unit vectors from the head's centre, in the frame that the nose and the ears define."""
    from mne.channels import compute_native_head_t, make_standard_montage

    montage = make_standard_montage(cap)
    montage.apply_trans(compute_native_head_t(montage, verbose="error"), verbose="error")
    positions = montage.get_positions()["ch_pos"]
    places = np.array(list(positions.values()))
    sphere = np.linalg.lstsq(np.c_[2 * places, np.ones(len(places))], (places**2).sum(1))[0]
    places -= sphere[:3]
    return list(positions), places / np.linalg.norm(places, axis=1, keepdims=True)
