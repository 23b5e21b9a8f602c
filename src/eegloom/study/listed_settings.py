"""The settings as one stage sees them: only those that dvc.yaml lists for it.

DVC reruns a stage when a listed setting changes. If the stage could read any other, a change to
that one would leave stale outputs.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, cast

from eegloom.core.errors import EegloomError
from eegloom.core.section import Section
from eegloom.study.params_writer import key_of
from eegloom.study.settings import Settings

# These say where a stage runs and where it is recorded, so every stage may read them.
ALWAYS_READABLE = ("runtime", "tracking")


def restrict_settings(settings: Settings, listed: Collection[str], stage: str) -> Settings:
    """Return a proxy of `settings` that raises on reading any key that is not `listed`."""
    return cast(Settings, _Restricted(settings, "", (*listed, *ALWAYS_READABLE), stage))


def lift_restriction(settings: Settings) -> Settings:
    """Return all settings, for code whose outputs only the listed ones can change."""
    maybe_restricted: object = settings
    if isinstance(maybe_restricted, _Restricted):
        return cast(Settings, maybe_restricted.section)
    return settings


def is_listed(key: str, listed: Collection[str]) -> bool:
    """Return whether a dotted key is listed itself, or lies in a section that is."""
    return any(key == entry or key.startswith(f"{entry}.") for entry in listed)


@dataclass(frozen=True)
class _Restricted:
    section: Section
    prefix: str
    listed: Collection[str]
    stage: str

    def __getattr__(self, name: str) -> Any:
        if name not in type(self.section).model_fields:
            raise AttributeError(f"{self.prefix}{name} is not a setting that {self.stage} lists")
        key = self.prefix + key_of(self.section, name)
        if is_listed(key, self.listed):
            return getattr(self.section, name)
        if any(entry.startswith(f"{key}.") for entry in self.listed):
            return _Restricted(getattr(self.section, name), f"{key}.", self.listed, self.stage)
        raise EegloomError(
            f"The stage {self.stage} reads the setting {key}, but would not rerun if it changed. "
            "Add it to the stage's `params` in dvc.yaml."
        )
