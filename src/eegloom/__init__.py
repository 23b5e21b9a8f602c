"""Turn a folder of EEG recordings into a validated, versioned tokenizer and embedder."""

import tempfile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from eegloom.core.errors import EegloomError
from eegloom.core.telemetry import switch_off_telemetry

if TYPE_CHECKING:
    from eegloom.model import Model

__all__ = ["EegloomError", "load"]

switch_off_telemetry()


def load(model: str | PathLike[str], *, device: str = "auto") -> "Model":
    """Load a model from its folder, or from an MLflow URI such as `models:/NAME@champion`."""
    # Imported here, since torch and MLflow take seconds to load.
    from eegloom.model import Model

    if isinstance(model, str) and model.startswith(("models:/", "runs:/")):
        from eegloom.tracking.registry import download

        with tempfile.TemporaryDirectory() as folder:
            return Model.load(download(model, Path(folder)), device)
    return Model.load(Path(model), device)
