"""The saved model: preprocessing, tokenizer and embedder, and what it returns."""

from eegloom.model.bundle import Model
from eegloom.model.decoded import Decoded
from eegloom.model.events import Events
from eegloom.model.galleries.gallery import Gallery, Identity, Match
from eegloom.model.results import Embeddings, Predictions, Tokens
from eegloom.model.stream import Stream

__all__ = [
    "Decoded",
    "Embeddings",
    "Events",
    "Gallery",
    "Identity",
    "Match",
    "Model",
    "Predictions",
    "Stream",
    "Tokens",
]
