"""Two public sets from PhysioNet, both under the Open Data Commons Attribution License 1.0."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pooch
import requests

from eegloom.core.console import log, progress
from eegloom.core.errors import EegloomError, bullet_list, suggest_spelling
from eegloom.recordings.manifest import MANIFEST, Row, write_manifest

_TIMEOUT_S = 60
# Runs 3 to 14 are three rounds of these four tasks, after two runs of rest.
_TASKS = ("move hands", "imagine hands", "move hands or feet", "imagine hands or feet")
_CLASSES = ("T1=left hand; T2=right hand", "T1=both hands; T2=both feet")


def _eegmat(match: re.Match[str]) -> Row:
    state = {"1": "rest", "2": "arithmetic"}[match[2]]
    return Row(
        path=match[0], dataset="eegmat", subject=match[1], session=match[2], labels={"state": state}
    )


def _eegmmidb(match: re.Match[str]) -> Row:
    run = int(match[2])
    turn = (run - 3) % 4
    task = ("eyes open", "eyes closed")[run - 1] if run < 3 else _TASKS[turn]
    events = _CLASSES[turn // 2] if run >= 3 else ""
    labels = {"run": match[2], "task": task}
    return Row(path=match[0], dataset="eegmmidb", subject=match[1], events=events, labels=labels)


@dataclass(frozen=True)
class _PublicSet:
    files: str
    """What its recordings' paths match."""
    row: Callable[[re.Match[str]], Row]
    credit: str


_SETS = {
    "eegmat": _PublicSet(
        r"Subject(\d\d)_([12])\.edf",
        _eegmat,
        "Zyma et al., Data 4(1):14, 2019; doi:10.13026/C2JQ1P",
    ),
    "eegmmidb": _PublicSet(
        r"S(\d{3})/S\d{3}R(\d\d)\.edf",
        _eegmmidb,
        "Schalk et al., IEEE TBME 51(6), 2004; doi:10.13026/C28G6P",
    ),
}


def fetch(name: str, folder: Path, *, url: str | None = None, people: int | None = None) -> None:
    """Download what `folder` lacks. A file is kept only once its checksum is right."""
    if name not in _SETS:
        raise EegloomError(f"There is no public set '{name}'. {suggest_spelling(name, _SETS)}")
    public = _SETS[name]
    base = (url or f"https://physionet.org/files/{name}/1.0.0").rstrip("/") + "/"
    checksums = _checksums(base)
    rows = [
        public.row(match)
        for path in sorted(checksums)
        if (match := re.fullmatch(public.files, path))
    ]
    if not rows:
        raise EegloomError(f"{base}SHA256SUMS.txt lists no recording of {name}. Check --url.")
    subjects = sorted({row.subject for row in rows})[:people]
    rows = [row for row in rows if row.subject in subjects]

    pooch.get_logger().setLevel(logging.ERROR)
    store = pooch.create(
        folder, base.replace("{", "{{").replace("}", "}}"), registry=checksums, retry_if_failed=1
    )
    failed = []
    with progress("Downloading", len(rows)) as advance:
        for row in rows:
            try:
                store.fetch(row.path, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_S))
            except ValueError:
                failed.append(f"{row.path}: its checksum is wrong")
            except requests.RequestException as error:
                failed.append(f"{row.path}: the download broke ({type(error).__name__})")
            advance()
    if failed:
        raise EegloomError(
            bullet_list("These were not kept. Run the command again to resume:", failed)
        )
    if (folder / MANIFEST).exists():
        log.info("%s is kept as it is. Remove it to have it written anew.", folder / MANIFEST)
    else:
        write_manifest(folder, rows)
    log.info(
        "%s has %d recordings of %s (ODC-By 1.0). Cite: %s", folder, len(rows), name, public.credit
    )


def _checksums(base: str) -> dict[str, str]:
    try:
        answer = requests.get(f"{base}SHA256SUMS.txt", timeout=_TIMEOUT_S)
        answer.raise_for_status()
    except requests.RequestException as error:
        raise EegloomError(f"Cannot download {base}SHA256SUMS.txt: {error}") from error
    return {path: sha for sha, path in re.findall(r"(?m)^([0-9a-f]{64}) +\*?(\S+)", answer.text)}
