"""tokenizer-from.yaml, the file by which DVC follows the content of `tokenizer.from`.

DVC cannot depend on a registry alias, nor on a path that may be null. So pretraining depends on
this file, and writes into it the hash of the tokenizer that it started from. dvc.yaml makes one
`check_from` stage for each hash in the file, so only a study that uses `tokenizer.from` has one.
That stage runs on every `dvc repro` and updates the hash, and a new hash reruns pretraining.
"""

from pathlib import Path

from eegloom.core.storage import atomic_write
from eegloom.study.params_writer import dump_yaml, load_yaml

FROM_FILE = "tokenizer-from.yaml"

_HEADER = """\
# The pipeline writes the hash of the tokenizer that `tokenizer.from` names here, so that another
# tokenizer under the same name reruns pretraining. Commit this file together with dvc.lock.
"""


def read_from_hash(study: Path = Path()) -> str | None:
    hashes = load_yaml((study / FROM_FILE).read_text(encoding="utf-8"))["from_hashes"]
    return str(hashes["tokenizer"]) if hashes else None


def write_from_hash(md5: str | None, study: Path = Path()) -> None:
    """Record the tokenizer's hash, or None if pretraining starts from random weights."""
    text = _HEADER + dump_yaml({"from_hashes": {"tokenizer": md5} if md5 else {}})
    with atomic_write(study / FROM_FILE) as draft:
        draft.write_bytes(text.encode())
