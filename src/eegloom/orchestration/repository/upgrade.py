"""`eegloom upgrade`, for the study in the current folder. Its data, split and registry stay."""

import difflib
import json
import tempfile
from pathlib import Path

from eegloom.core.errors import EegloomError
from eegloom.core.storage import write_file
from eegloom.orchestration.repository.git import commit, git, list_uncommitted
from eegloom.orchestration.repository.locks import lock_study
from eegloom.study.params import PARAMS, complete_params, read_params
from eegloom.study.params_writer import load_yaml
from eegloom.study.pipeline import ORIGINALS, PIPELINE_FILES, pipeline_texts, write_pipeline
from eegloom.study.sources_file import SOURCES_FILE, write_source_hashes

# The first release kept no originals, and wrote the files in commits with these subjects.
_COMMITS_OF_VERSION_1 = "Start an eegloom study", "Upgrade to the installed eegloom"


def upgrade_study(*, overwrite: bool = False) -> None:
    """Renew the pipeline's files, add new settings to params.yaml, and commit both.

    The user's committed changes to those files are merged, unless `overwrite` drops them.
    """
    read_params()  # It raises a clear error outside a study.
    if not Path("pins").is_dir():
        raise EegloomError(f"{Path.cwd()} has no pins/, so `eegloom init` did not make it.")
    with lock_study():
        if edited := list_uncommitted(*PIPELINE_FILES):
            raise EegloomError(
                f"Upgrading would overwrite these changes. Commit them first:\n{edited}"
            )
        installed = pipeline_texts()
        original = _read_originals(list(installed))
        merged = {} if overwrite else _merge_changes(original, installed)
        # Changes that the user has not committed yet stay out of the upgrade's commit.
        unedited = [
            name for name in (PARAMS, SOURCES_FILE, "prefect.yaml") if not list_uncommitted(name)
        ]
        complete_params(Path(PARAMS))
        unedited += _convert_tokenizer_from()
        write_pipeline(Path())
        for name, text in merged.items():
            write_file(Path(name), text)
        commit("Upgrade the pipeline to the installed eegloom", *PIPELINE_FILES, *unedited)


def _convert_tokenizer_from() -> list[str]:
    """Move the hash in an older study's tokenizer-from.yaml. Return the deleted file, to commit."""
    path = Path("tokenizer-from.yaml")
    if not path.exists():
        return []
    hashes = load_yaml(path.read_text(encoding="utf-8"))["from_hashes"]
    write_source_hashes({"tokenizer_from": hashes.get("tokenizer")})
    Path("stages/check_from.py").unlink(missing_ok=True)
    path.unlink()
    return [path.name]


def _read_originals(names: list[str]) -> dict[str, str]:
    """Return each file as eegloom last wrote it, or as empty if that is not known."""
    if Path(ORIGINALS).exists():
        return dict.fromkeys(names, "") | dict(json.loads(Path(ORIGINALS).read_bytes()))
    subjects = [f"--grep=^{subject}$" for subject in _COMMITS_OF_VERSION_1]
    written = git("log", "--max-count=1", "--format=%H", *subjects)
    if not written:
        return dict.fromkeys(names, "")
    texts = {name: git("show", f"{written}:./{name}", check=False) for name in names}
    return {name: text and text + "\n" for name, text in texts.items()}


def _merge_changes(original: dict[str, str], installed: dict[str, str]) -> dict[str, str]:
    """Return the new text of each file that the user has changed, or show those that clash."""
    merged, clashes = {}, []
    for name, new in installed.items():
        local = Path(name).read_text(encoding="utf-8") if Path(name).exists() else new
        if local in (new, original[name]):
            continue
        merged[name] = _merge(local, original[name], new)
        if "\n<<<<<<< " in "\n" + merged[name]:
            before, after = (original[name] or new).splitlines(True), local.splitlines(True)
            clashes.append("".join(difflib.unified_diff(before, after, name, name)))
    if clashes:
        raise EegloomError(
            "Nothing was upgraded, as these changes of yours clash with the installed eegloom's:\n"
            + "".join(clashes)
            + "Run `eegloom upgrade --overwrite`, and then make your changes again. git keeps them."
        )
    return merged


def _merge(local: str, original: str, new: str) -> str:
    """Return git's three-way merge of a text, with markers around any conflict."""
    with tempfile.TemporaryDirectory() as folder:
        texts = {"local": local, "original": original, "new": new}
        for name, text in texts.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        git("merge-file", *texts, folder=Path(folder), check=False)
        return Path(folder, "local").read_text(encoding="utf-8")
