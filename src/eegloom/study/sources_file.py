"""sources.yaml, the file by which DVC follows what later stages take from outside the study.

It works as tokenizer-from.yaml does (see from_file.py). Each stage writes the hash of what it took
under its own key, and lists that key among its `params`. While any key has a hash, dvc.yaml has the
stage `check_sources`, which updates them.
"""

from pathlib import Path
from typing import Literal, get_args

from eegloom.core.storage import atomic_write
from eegloom.study.params_writer import dump_yaml, load_yaml

SOURCES_FILE = "sources.yaml"

Source = Literal["encoder_from", "networks", "rivals"]

_HEADER = """\
# The pipeline writes here the hashes of the encoder, the weights and the code that params.yaml
# names, so that a change to one reruns what uses it. Commit this file together with dvc.lock.
"""


def read_source_hashes(study: Path = Path()) -> dict[str, str | None]:
    path = study / SOURCES_FILE
    saved = load_yaml(path.read_text(encoding="utf-8")) if path.exists() else {}
    return {source: saved.get(source) for source in get_args(Source)}


def write_source_hash(source: Source, content_hash: str | None, study: Path = Path()) -> None:
    """Record one source's hash, or None if its stage takes nothing from outside."""
    hashes = read_source_hashes(study) | {source: content_hash}
    checks = ["all"] if any(hashes.values()) else []
    with atomic_write(study / SOURCES_FILE) as draft:
        draft.write_bytes((_HEADER + dump_yaml(hashes | {"source_checks": checks})).encode())
