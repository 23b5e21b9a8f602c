"""params.yaml: reading it, overriding its values, and writing it with each setting explained."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from eegloom.core.errors import EegloomError
from eegloom.core.section import Section, assign_dotted_keys, validate_settings
from eegloom.core.storage import atomic_write
from eegloom.study.settings import Settings

PARAMS = "params.yaml"


def read_params(path: Path = Path(PARAMS)) -> Settings:
    if not path.is_file():
        raise EegloomError(
            f"There is no {path.resolve()}. Run this in a study; `eegloom init` makes one."
        )
    return validate_settings(Settings, _parse(path.read_bytes(), str(path)), str(path))


def apply_overrides(settings: Settings, assignments: Sequence[str]) -> Settings:
    """Apply assignments such as `tokenizer.steps=500`. Values are YAML."""
    values = settings.model_dump(mode="json", by_alias=True)
    assign_dotted_keys(values, _steps_replace_epochs(parse_assignments(assignments)))
    return validate_settings(Settings, values, "--set")


def override_file(path: Path, overrides: Mapping[str, Any]) -> None:
    """Change settings in place, keeping the file's comments. A mistake changes nothing."""
    read_params(path)
    if overrides:
        yaml = YAML()
        yaml.preserve_quotes, yaml.width = True, 10_000
        yaml.representer.add_representer(type(None), _null)
        assign_dotted_keys(values := yaml.load(path), _steps_replace_epochs(overrides))
        validate_settings(Settings, values, "The overrides")
        with atomic_write(path) as draft:
            yaml.dump(values, draft)


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise EegloomError(f"--set {assignment} has no value. Write it as KEY=VALUE.")
        overrides[key.strip()] = _parse(text, f"--set {assignment}")
    return overrides


def _steps_replace_epochs(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A preset's epochs would otherwise overrule the steps that a user has just asked for."""
    sections = [name for name in ("tokenizer", "embedder") if f"{name}.steps" in overrides]
    return {f"{name}.epochs": None for name in sections} | dict(overrides)


def _null(representer: Any, _: None) -> Any:
    return representer.represent_scalar("tag:yaml.org,2002:null", "null")


def format_params(settings: Settings) -> str:
    return "\n".join(_lines(settings, indent="")) + "\n"


def _lines(section: Section, indent: str) -> Iterator[str]:
    values = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        key, value = field.alias or name, getattr(section, name)
        if isinstance(value, Section):
            yield ""
            if note := vars(type(value)).get("__doc__"):
                yield f"{indent}# {note}"
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}# {description(type(section), name)}"
            yield f"{indent}{key}: {json.dumps(values[key], ensure_ascii=False)}"


def description(section: type[Section], name: str) -> str:
    """A setting whose default a subclass changes keeps the words it was declared with."""
    fields = (getattr(base, "model_fields", {}).get(name) for base in section.__mro__)
    return str(next(field.description for field in fields if field and field.description))


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return YAML(typ="safe").load(text)
    except YAMLError as error:
        line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        problem = getattr(error, "problem", None) or getattr(error, "reason", error)
        raise EegloomError(f"{source} is not valid YAML{line}: {problem}.") from None
