"""The tables of docs/settings.md. To write them anew: python -m tests.study.settings_page"""

import json

from eegloom.core.section import Section
from eegloom.embedder.settings import LossSettings
from eegloom.study.params import description
from eegloom.study.settings import Settings
from eegloom.training.settings import PartSettings, TrainingSettings
from tests.support import ROOT

PAGE = ROOT / "docs/settings.md"
FIRST_TABLE = "## General"


def sections(section, path=""):
    yield path, section
    for name, value in section:
        if isinstance(value, Section):
            yield from sections(value, f"{path}.{name}".lstrip("."))


def table(title, columns, names):
    """`columns` are sections that all have the settings in `names`."""
    lines = [
        f"## {title}",
        "",
        f"| Setting | {' | '.join(columns)} | |",
        "|---" * (len(columns) + 2) + "|",
    ]
    kind = type(next(iter(columns.values())))
    for name in names:
        key = kind.model_fields[name].alias or name
        defaults = (own.model_dump(mode="json")[key] for own in columns.values())
        cells = [
            f"`{text}`" if len(text := json.dumps(d)) < 40 else "See the file" for d in defaults
        ]
        lines.append(f"| `{key}` | {' | '.join(cells)} | {description(kind, name)} |")
    return "\n".join(lines)


def page():
    settings, shared, tables = Settings(), TrainingSettings.model_fields, []
    entries = [("embedder.losses.NAME", LossSettings()), ("parts.NAME", PartSettings())]
    for path, section in [*sections(settings), *entries]:
        names = [name for name, value in section if not isinstance(value, Section)]
        own = [n for n in names if n not in shared or not isinstance(section, TrainingSettings)]
        tables.append(table(f"`{path}`" if path else "General", {"Default": section}, own))
    both = {"Tokenizer": settings.tokenizer, "Embedder": settings.embedder}
    tables.insert(-1, table("Both `tokenizer` and `embedder`", both, shared))
    return PAGE.read_text().split(FIRST_TABLE)[0] + "\n\n".join(tables) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
