"""Write params.yaml and the tables of docs/settings.md anew: python -m tests.study.settings_page"""

import json

from eegloom.core.section import Section
from eegloom.embedder.foreign.settings import NetworkSettings
from eegloom.embedder.settings import LossSettings
from eegloom.study.params import write_params
from eegloom.study.params_writer import describe_setting, key_of, ordered_names
from eegloom.study.presets import preset
from eegloom.study.settings import COMMON_SETTINGS, Settings
from eegloom.training.settings import PartSettings, TrainingSettings
from tests.support import ROOT

PAGE = ROOT / "docs/settings.md"
FIRST_TABLE = "## Describing an experiment"
PRESETS = "## Presets"  # It is written by hand, as the introduction is.
EXPERIMENT = (
    "data.path",
    "embedder.label",
    "embedder.target",
    "preprocess.events",
    "preprocess.window_s",
    "preprocess.event_offset_s",
    "preprocess.baseline_s",
    "preprocess.channels",
    "preprocess.high_pass_hz",
    "preprocess.low_pass_hz",
    "preprocess.reference",
    "split.by",
)
# Of these sections, the page explains only the settings named here, and params.yaml the others.
EXPLAINED = {
    "tokenizer.": "steps from",
    "audit.": "",
    "encoder.": "steps from",
    "embedder.": "steps effort neighbours enrol_by trunks networks int8",
    "embedder.augment.": "",
    "embedder.fine_tuning.": "",
    "runtime.": "",
}


def sections(section, prefix=""):
    """Yield the section and all sections inside it, each with the prefix of its keys."""
    yield prefix, section
    for name, value in section:
        if isinstance(value, Section):
            yield from sections(value, f"{prefix}{name}.")


def format_default(section, name):
    text = json.dumps(section.model_dump(mode="json")[key_of(section, name)])
    return f"`{text}`" if len(text) < 40 else "See the file"


def describe_section(section, names, prefix):
    """Return a table of the explained settings, and a list of the others with their defaults."""
    rows, others = [], []
    for name in names:
        key, default = key_of(section, name), format_default(section, name)
        if prefix not in EXPLAINED or key in EXPLAINED[prefix].split():
            rows.append(f"| `{key}` | {default} | {describe_setting(section, name, prefix)} |")
        else:
            others.append(f"`{key}` ({default})")
    paragraphs = [f"## `{prefix[:-1]}`" if prefix else "## General"]
    if rows:
        paragraphs.append("\n".join(["| Setting | Default | |", "|---|---|---|", *rows]))
    if others:
        paragraphs.append(f"Explained in `params.yaml`: {', '.join(others)}.")
    return "\n\n".join(paragraphs)


def training_table(settings, names):
    trained = (settings.tokenizer, settings.encoder, settings.embedder)
    lines = [
        "## All of `tokenizer`, `encoder` and `embedder`",
        "",
        "`params.yaml` explains these options of [the training loop](models.md#the-training-loop).",
        "",
        "| Setting | Tokenizer | Encoder | Embedder |",
        "|---|---|---|---|",
    ]
    alike = []
    for name in names:
        defaults = [format_default(section, name) for section in trained]
        if len(set(defaults)) == 1:
            alike.append(f"`{name}` ({defaults[0]})")
        else:
            lines.append(f"| `{name}` | {' | '.join(defaults)} |")
    return "\n".join([*lines, "", f"Alike in all three: {', '.join(alike)}."])


def experiment_table(settings):
    lines = [FIRST_TABLE, "", "| Setting | Default | |", "|---|---|---|"]
    for key in EXPERIMENT:
        section_name, name = key.split(".")
        section = getattr(settings, section_name)
        default = json.dumps(section.model_dump(mode="json")[name])
        lines.append(f"| `{key}` | `{default}` | {describe_setting(section, name, '')} |")
    return "\n".join(lines)


def page():
    settings = Settings()
    presets = PRESETS + PAGE.read_text().split(PRESETS)[1].split("\n\n## ")[0]
    tables = [experiment_table(settings), presets]
    shared = [
        name for name in TrainingSettings.model_fields if f"embedder.{name}" not in COMMON_SETTINGS
    ]
    entries = [
        ("embedder.losses.NAME.", LossSettings()),
        ("embedder.networks.NAME.", NetworkSettings.model_construct()),
        ("parts.NAME.", PartSettings()),
    ]
    for prefix, section in [*sections(settings), *entries]:
        names = ordered_names(section, prefix)
        names = [name for name in names if not isinstance(getattr(section, name), Section)]
        names = [name for name in names if prefix + name not in EXPERIMENT]
        if isinstance(section, TrainingSettings):
            names = [name for name in names if name not in shared]
        tables.append(describe_section(section, names, prefix))
    tables.insert(-1, training_table(settings, shared))
    return PAGE.read_text().split(FIRST_TABLE)[0] + "\n\n".join(tables) + "\n"


if __name__ == "__main__":
    write_params(ROOT / "params.yaml", preset("demo"))
    PAGE.write_text(page())
