"""The files that make up one recording."""

import re
from itertools import count, takewhile
from pathlib import Path

from eegloom.recordings.bids import DESCRIPTION, SIDECARS, sidecars

_SAME_STEM = {
    ".vhdr": (".eeg", ".vmrk"),
    ".ahdr": (".eeg", ".amrk"),
    ".set": (".fdt",),
    ".data": (".head",),
    ".eeg": (".21e", ".pnt", ".log"),
    ".cdt": (".cdt.dpa", ".cdt.dpo", ".cdt.cef", ".cdt.ceo"),
    ".dat": (".dap", ".rs3", ".cef"),
    ".cnt": (".evt", ".seg"),
    ".lay": (".dat",),
}
_NAMES_A_FILE = re.compile(rb"^(?:Data|Marker)?File=(.+?)\s*$", re.MULTILINE)


def recording_files(path: Path, events: Path | None = None) -> list[Path]:
    """`path`, or the files in it, and those of its companions that exist."""
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file())
    kind = path.suffix.lower()
    endings = [spelt for e in _SAME_STEM.get(kind, ()) for spelt in (e, e.upper())]
    others = [path.with_suffix(ending) for ending in endings]
    if kind in (".vhdr", ".ahdr", ".lay") and path.is_file():
        named = (n.decode(errors="replace") for n in _NAMES_A_FILE.findall(path.read_bytes()))
        others += [path.parent / Path(name.replace("\\", "/")).name for name in named]
    if kind == ".fif":  # MNE splits a file at 2 GB.
        others += takewhile(Path.exists, (path.with_stem(f"{path.stem}-{n}") for n in count(1)))
    if inherited := [sidecar for name in SIDECARS for sidecar in sidecars(path, name)]:
        others += [*inherited, *(folder / DESCRIPTION for folder in path.absolute().parents[2:4])]
    others += filter(None, [events or events_beside(path)])
    return [path, *dict.fromkeys(other for other in others if other.is_file())]


def events_beside(path: Path) -> Path | None:
    stems = dict.fromkeys([path.stem, re.sub(r"[-_](raw|eeg)$", "", path.stem)])
    endings = ("-eve.fif", "_eve.fif", "_events.tsv", "_events.csv")
    candidates = [path.with_name(stem + ending) for stem in stems for ending in endings]
    return next((p for p in [*sidecars(path, "events.tsv")[-1:], *candidates] if p.is_file()), None)
