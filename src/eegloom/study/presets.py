"""Starting points for a study's settings."""

from eegloom.core.errors import EegloomError, suggestion
from eegloom.study.params import PARAMS, read_params
from eegloom.study.pipeline import pipeline_folder
from eegloom.study.settings import Settings


def preset(name: str) -> Settings:
    """`cpu` is the settings' own defaults, and `demo` is the repository's params.yaml."""
    presets = {"cpu": Settings(), "demo": read_params(pipeline_folder() / PARAMS)}
    if name not in presets:
        raise EegloomError(f"There is no preset '{name}'. {suggestion(name, presets)}")
    return presets[name]
