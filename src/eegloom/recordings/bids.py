"""BIDS trees: their recordings as a manifest, and the sidecars that apply to each."""

import json
import re
from pathlib import Path

from eegloom.core.errors import EegloomError
from eegloom.recordings.manifest import SPLITS, YES, Row
from eegloom.recordings.table import read_table, with_any_of

DESCRIPTION = "dataset_description.json"
SIDECARS = ("eeg.json", "channels.tsv", "events.tsv")

_RECORDING = re.compile(r"sub-[^_]+(_[^_]+-[^_]+)*_eeg\.(edf|bdf|vhdr|set|fif)", re.IGNORECASE)
_OWN_COLUMNS = ("path", "subject", "session", "dataset", "split", "events", "exclude")


def bids_rows(root: Path) -> list[Row]:
    """Entities such as task and run, and the columns of participants.tsv, become labels."""
    listed = root / "participants.tsv"
    people = (
        {r["participant_id"]: r for r in _rows(listed, "participant_id")} if listed.exists() else {}
    )
    rows = []
    for path in sorted(root.glob("sub-*/**/eeg/*")):
        if _RECORDING.fullmatch(path.name):
            entities = _entities(path)
            subject, session = entities.pop("sub"), entities.pop("ses", "")
            about = people.get(f"sub-{subject}", {})
            labels = {
                k: v
                for k, v in (about | entities).items()
                if k not in ("participant_id", *_OWN_COLUMNS)
            }
            split = about.get("split", "").lower()  # The tree may mean something else by it.
            own = {
                "path": path.relative_to(root).as_posix(),
                "subject": subject,
                "session": session,
                "split": split if split in SPLITS else "",
                "exclude": about.get("exclude", "").lower() in YES,
            }
            rows.append(Row.model_validate(own | {"labels": labels}))
    if not rows:
        raise EegloomError(f"{root} is a BIDS tree, but has no sub-*/eeg/*_eeg files.")
    return rows


def sidecars(path: Path, kind: str) -> list[Path]:
    """Those that `path` inherits, nearest last."""
    if not _RECORDING.fullmatch(path.name):
        return []
    own, found = _entities(path).items(), []
    folders = [path.parent, *path.absolute().parents[1:4]]
    depth = next((n for n, folder in enumerate(folders) if (folder / DESCRIPTION).exists()), 0)
    for folder in reversed(folders[: depth + 1]):
        candidates = (p for p in folder.glob(f"*{kind}") if not p.name.startswith("."))
        fitting = [p for p in candidates if _entities(p).items() <= own]
        found += sorted(fitting, key=lambda p: len(p.name))
    return found


def stated_mains_hz(path: Path) -> float | None:
    stated = None
    for sidecar in sidecars(path, "eeg.json"):
        try:
            stated = json.loads(sidecar.read_bytes()).get("PowerLineFrequency", stated)
        except (ValueError, AttributeError) as error:
            raise EegloomError(f"its sidecar {sidecar.name} is not valid JSON ({error})") from error
    return float(stated) if isinstance(stated, int | float) else None


def unusable_channels(path: Path) -> dict[str, str]:
    """Labels, and why channels.tsv rules them out."""
    reasons = {}
    for sidecar in sidecars(path, "channels.tsv")[-1:]:
        for row in _rows(sidecar, "name"):
            if row.get("status", "").lower() == "bad":
                reasons[row["name"]] = "marked bad"
            elif (kind := row.get("type", "EEG")).upper() != "EEG":
                reasons[row["name"]] = f"typed {kind}"
    return reasons


def _entities(path: Path) -> dict[str, str]:
    return dict(re.findall(r"(?:^|_)([a-z]+)-([^_]+)(?=_)", path.name))


def _rows(path: Path, key: str) -> list[dict[str, str]]:
    try:
        table = read_table(path, with_any_of(key), f"a column named {key}")
        header = [name.lower() for name in table.header]
        cells = (zip(header, row, strict=False) for _, row in table.rows())
        rows = [{name: cell for name, cell in row if cell not in ("", "n/a")} for row in cells]
    except EegloomError as error:
        raise EegloomError(f"{path.name} cannot be read: {error}") from error
    return [row for row in rows if key in row]
