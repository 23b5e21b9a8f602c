"""Migrations of saved tokenizers and embedders."""

from pathlib import Path
from typing import Any


def migrate_tokenizer_1(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Gather the three fields on where the tokenizer came from into one record."""
    config["provenance"] = {
        "simulated": config.pop("simulated"),
        "trained_on": config.pop("trained_on"),
        "developed_on": config.pop("seen"),
    }
    return config
