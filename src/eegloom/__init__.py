"""Turn a folder of EEG recordings into a validated, versioned tokenizer and embedder."""

import tempfile
from collections.abc import Collection
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eegloom.core.errors import EegloomError
from eegloom.core.telemetry import switch_off_telemetry

# torch, scikit-learn and MLflow take seconds to import, so each waits until it is needed.
if TYPE_CHECKING:
    from eegloom.decoder import Decoder, ValueDecoder
    from eegloom.embedder.trunks import CustomTrunks
    from eegloom.model import (
        Decoded,
        Embeddings,
        Events,
        Gallery,
        Identity,
        Match,
        Model,
        Predictions,
        Stream,
        Tokens,
    )
    from eegloom.model.engines import Engine
    from eegloom.transformer import EmbeddingTransformer

__all__ = [
    "Decoded",
    "Decoder",
    "EegloomError",
    "EmbeddingTransformer",
    "Embeddings",
    "Events",
    "Gallery",
    "Identity",
    "Match",
    "Model",
    "Predictions",
    "Stream",
    "Tokens",
    "ValueDecoder",
    "load",
]

_ESTIMATOR_MODULES = {
    "Decoder": "decoder",
    "ValueDecoder": "decoder",
    "EmbeddingTransformer": "transformer",
}

switch_off_telemetry()


def load(
    model: str | PathLike[str],
    *,
    device: str = "auto",
    engine: "Engine" = "torch",
    trunks: "CustomTrunks | None" = None,
    trust_code: bool | Collection[str] = False,
) -> "Model":
    """Load a model from its folder, or from an MLflow URI such as `models:/NAME@champion`.

    Args:
        model: The folder or the URI. A tokenizer's or an embedder's folder loads alone.
        device: "auto", "cuda", "mps" or "cpu".
        engine: "torch", or ONNX Runtime on the CPU as "onnx" or "int8".
        trunks: The classes, by name, of any custom trunks that it was trained with.
        trust_code: Whether it may import, and so run, the modules of its `embedder.networks`. A
            list allows only those import paths.
    """
    from eegloom.model import Model

    if isinstance(model, str) and model.startswith(("models:/", "runs:/")):
        from eegloom.tracking.registry import download

        with tempfile.TemporaryDirectory() as folder:
            return Model.load(download(model, Path(folder)), device, engine, trunks, trust_code)
    return Model.load(model, device, engine, trunks, trust_code)


if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'eegloom' has no attribute {name!r}")
        home = _ESTIMATOR_MODULES.get(name, "model")
        return getattr(import_module(f"eegloom.{home}"), name)
