"""The pipeline's files, and how a study pins the code that they run.

In eegloom's own repository, stages depend on the source. A study has no source, so there each
such dependency becomes a file in pins/ with the hash of that part of the installed package.
"""

import re
import shutil
from pathlib import Path

from eegloom.core.digest import digest
from eegloom.core.errors import EegloomError
from eegloom.core.storage import write_file, write_json
from eegloom.study.sources_file import write_source_hashes

PIPELINE_FILES = ("dvc.yaml", ".dvcignore", "stages", "flows", "pins")
ORIGINALS = "pins/originals.json"
"""The pipeline's files as eegloom wrote them. An upgrade uses them to find the user's changes."""

_PACKAGE = Path(__file__).parents[1]
_SOURCE = re.compile(r"src/eegloom/([\w/.]+)")


def pipeline_folder() -> Path:
    """Return the folder with dvc.yaml: in the wheel, or the root of an editable install."""
    packaged = _PACKAGE / "pipeline"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1]


def pipeline_texts() -> dict[str, str]:
    """Return the installed eegloom's graph and scripts as a study gets them, by their paths."""
    source = pipeline_folder()
    files = [source / "dvc.yaml", source / ".dvcignore"]
    files += sorted([*source.glob("stages/*.py"), *source.glob("flows/*.py")])
    texts = {
        file.relative_to(source).as_posix(): file.read_text(encoding="utf-8") for file in files
    }
    return texts | {"dvc.yaml": _SOURCE.sub(r"pins/\1.sha256", texts["dvc.yaml"])}


def write_pipeline(study: Path) -> None:
    """Give a study the installed eegloom's graph, scripts and pins, replacing any that it has."""
    source, texts = pipeline_folder(), pipeline_texts()
    for name, text in texts.items():
        write_file(study / name, text)
    if not (study / "prefect.yaml").exists():  # It holds the study's own schedule.
        shutil.copyfile(source / "prefect.yaml", study / "prefect.yaml")
    write_source_hashes({}, study)
    write_json(study / ORIGINALS, texts)
    _write_pins(study / "pins", (source / "dvc.yaml").read_text(encoding="utf-8"))


def check_pins(study: Path) -> None:
    """Refuse code that differs from the pins, as DVC would attribute its outputs to those."""
    changed = []
    for pin in sorted((study / "pins").rglob("*.sha256")):
        code_path = pin.relative_to(study / "pins").with_suffix("").as_posix()
        if pin.read_text(encoding="utf-8").strip() != _hash_installed(code_path):
            changed.append(code_path)
    if changed:
        raise EegloomError(
            f"The installed eegloom differs from this study's pins ({', '.join(changed)}). "
            "Run `eegloom upgrade` to use the installed one, or install the one it was made with."
        )


def _write_pins(folder: Path, graph: str) -> None:
    for old_pin in list(folder.rglob("*.sha256")):
        old_pin.unlink()
    for code_path in set(_SOURCE.findall(graph)):
        write_file(folder / f"{code_path}.sha256", _hash_installed(code_path) + "\n")


def _hash_installed(code_path: str) -> str:
    return digest(_PACKAGE / code_path, "*.py", "*.html")
