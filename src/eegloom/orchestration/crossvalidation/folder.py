"""The output folder, which holds one cross-validation, and earlier ones in subfolders."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.core.storage import write_file, write_json
from eegloom.evaluation.combine_folds import RESULT_FILE
from eegloom.evaluation.report.paper import PAPER
from eegloom.evaluation.results import CrossValidation, read_json
from eegloom.orchestration.crossvalidation.training import CACHE
from eegloom.orchestration.repository.locks import take_turn

RESULTS = Path("crossvalidation")

_MADE_FROM = "made-from.txt"
_FOLDS = "*fold-*-of-*"
_IGNORED = "*\n!*.dvc\n"
_NAME = re.compile(r"\w[\w.+-]{0,99}")
_TAKEN = re.compile(
    rf"earlier-\d+|.*fold-.*-of-.*|{PAPER}|{CACHE}|.*\.(dvc|csv|png|json|html|yaml|txt)"
)


def prepare_named_folder(name: str) -> Path:
    """Return the folder of the cross-validation `name`, in the study in the current folder."""
    if not _NAME.fullmatch(name) or _TAKEN.fullmatch(name.lower()):
        raise EegloomError(
            f"--name '{name}' cannot name its folder. Choose a word such as no-eyes."
        )
    write_file(RESULTS / ".gitignore", _IGNORED)
    return RESULTS / name


def read_result(name: str) -> CrossValidation:
    """Read the cross-validation with this name, or else in this folder."""
    for file in (RESULTS / name / RESULT_FILE, Path(name, RESULT_FILE)):
        if file.is_file():
            if "units" not in (content := read_json(file)):
                raise EegloomError(
                    f"The cross-validation {name} is unfinished, or from an earlier eegloom. Run "
                    "it again."
                )
            return CrossValidation.model_validate(content)
    if (RESULTS / f"{name}.dvc").is_file():
        raise EegloomError(f"The cross-validation {name} is not here yet. Run `dvc pull`.")
    known = [file.parent.name for file in RESULTS.glob(f"*/{RESULT_FILE}")]
    advice = suggest_spelling(name, known) if known else "`eegloom crossvalidate --name` makes one."
    raise EegloomError(f"There is no cross-validation '{name}'. {advice}")


@contextmanager
def claim_folder(out: Path, made_from: str) -> Iterator[None]:
    """Lock `out` for the cross-validation whose inputs have the hash `made_from`.

    A cross-validation of other inputs is first moved to a subfolder.
    """
    marker = out / _MADE_FROM
    others = [path for path in _list_results(out) if not (path / RESULT_FILE).exists()]
    if others and not (marker.exists() or (out / RESULT_FILE).exists()):
        raise EegloomError(f"{out} is not empty, and holds no cross-validation. Name another.")
    with take_turn(out / ".lock", str(out)):
        if not marker.exists() or marker.read_text(encoding="utf-8") != made_from:
            if any(out.glob(_FOLDS)):
                _set_aside(out)
            marker.write_text(made_from, encoding="utf-8")
            write_json(out / RESULT_FILE, {})
        write_file(out / ".gitignore", _IGNORED)
        yield


def _list_results(out: Path) -> list[Path]:
    """Leave out hidden files, and those by which DVC versions the named cross-validations."""
    return [path for path in out.glob("[!.]*") if path.suffix != ".dvc"]


def _set_aside(out: Path) -> None:
    """Move the folds and the files beside them. Other subfolders stay."""
    earlier = next(path for n in count(1) if not (path := out / f"earlier-{n}").exists())
    entries = {*out.glob(_FOLDS), *out.glob(PAPER), *filter(Path.is_file, _list_results(out))}
    earlier.mkdir()
    for path in sorted(entries, key=Path.is_file):  # The files mark the folder, so they go last.
        path.rename(earlier / path.name)
    log.info("The cross-validation of other settings, data or code is now in %s.", earlier)
