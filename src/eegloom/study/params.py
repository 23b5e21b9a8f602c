"""Reading params.yaml, and overriding its values."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.core.section import assign_dotted_keys, validate_settings
from eegloom.core.storage import write_file
from eegloom.core.text import decode_text
from eegloom.study.params_editor import add_missing_settings, set_value
from eegloom.study.params_writer import dump_yaml, format_params, load_yaml
from eegloom.study.settings import Settings

PARAMS = "params.yaml"


def read_params(path: Path = Path(PARAMS)) -> Settings:
    if not path.is_file():
        raise EegloomError(
            f"There is no {path.resolve()}. Run this in a study; `eegloom init` makes one."
        )
    return validate_settings(Settings, read_yaml(path), str(path))


def read_yaml(path: Path) -> Any:
    return _parse(_read_text(path), str(path))


def write_params(path: Path, settings: Settings) -> None:
    """Write the file anew, with every setting and its explanation."""
    write_file(path, format_params(settings))


def complete_params(path: Path) -> None:
    """Add the settings that the file lacks, since `dvc exp run -S` sets only those it finds."""
    settings = read_params(path)
    write_file(path, add_missing_settings(_read_text(path), settings))


def apply_overrides(settings: Settings, assignments: Sequence[str]) -> Settings:
    """Apply assignments such as `tokenizer.steps=500`. Values are YAML."""
    return override_settings(settings, parse_assignments(assignments))


def override_settings(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Return a copy with other values for dotted keys, such as {"tokenizer.steps": 500}."""
    values = settings.model_dump(mode="json")
    assign_dotted_keys(values, _clear_epochs(overrides))
    return validate_settings(Settings, values, "--set")


def override_file(path: Path, overrides: Mapping[str, Any]) -> None:
    """Change settings in place, keeping the file's comments. A mistake changes nothing."""
    read_params(path)
    if not overrides:
        return
    document = load_yaml(_read_text(path))
    for key, value in _clear_epochs(overrides).items():
        set_value(document, key, value)
    validate_settings(Settings, document, "The overrides")
    write_file(path, dump_yaml(document))


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise EegloomError(f"--set {assignment} has no value. Write it as KEY=VALUE.")
        overrides[key.strip()] = _parse(text, f"--set {assignment}")
    return overrides


def _clear_epochs(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Unset a preset's epochs where the user asks for steps, which epochs would overrule."""
    sections = "tokenizer", "encoder", "embedder"
    cleared = {f"{name}.epochs": None for name in sections if f"{name}.steps" in overrides}
    return cleared | dict(overrides)


def _read_text(path: Path) -> str:
    with prefix_errors(path):
        return decode_text(path.read_bytes()).replace("\r\n", "\n")


def _parse(text: str, source: str) -> Any:
    try:
        return YAML(typ="safe").load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or getattr(error, "reason", error)
        raise EegloomError(f"{source} is not valid YAML{line}: {problem}.") from None
