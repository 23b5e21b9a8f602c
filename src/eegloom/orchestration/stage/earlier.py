"""Fetching an earlier study's tokenizer or encoder, from a folder or from MLflow's registry."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from eegloom.core.errors import EegloomError
from eegloom.study.params import override_settings
from eegloom.study.settings import Settings
from eegloom.tracking.settings import study_root

Part = Literal["tokenizer", "encoder"]

_URI_SCHEMES = ("models:/", "runs:/")


def earlier_folders(settings: Settings) -> dict[str, str]:
    """Return each `from` that names a folder, by its key."""
    named = {"tokenizer.from": settings.tokenizer.earlier, "encoder.from": settings.encoder.earlier}
    return {key: path for key, path in named.items() if path and not path.startswith(_URI_SCHEMES)}


def make_paths_absolute(settings: Settings) -> Settings:
    """Resolve each `from` and each network's weights, so that they hold in another folder."""
    paths = earlier_folders(settings)
    for section, networks in (
        ("embedder.networks", settings.embedder.networks),
        ("evaluation.rivals", settings.evaluation.rivals),
    ):
        for name, network in networks.items():
            if network.weights and Path(network.weights).exists():
                paths[f"{section}.{name}.weights"] = network.weights
    absolute = {key: str(Path(path).resolve()) for key, path in paths.items()}
    return override_settings(settings, absolute) if paths else settings


@contextmanager
def temporary_copy(part: Part, source: str | None) -> Iterator[Path | None]:
    """Yield a copy of only `part`, so that a model with just a new embedder counts as unchanged."""
    if not source:
        yield None
        return
    with tempfile.TemporaryDirectory() as scratch:
        if source.startswith(_URI_SCHEMES):
            from eegloom.tracking.registry import download  # MLflow is slow to import.

            folder = download(source, Path(scratch))
        else:
            folder = study_root() / source
        if (folder / part).is_dir():
            folder /= part
        if not (folder / f"{part}.json").is_file():
            raise EegloomError(
                f"{part}.from is {source}, which holds no {part} or model with one. Name a folder "
                "such as STUDY/outputs/model, or a URI such as models:/NAME@champion."
            )
        hidden_files = shutil.ignore_patterns(".*")
        yield shutil.copytree(folder, Path(scratch) / "copy", ignore=hidden_files)
