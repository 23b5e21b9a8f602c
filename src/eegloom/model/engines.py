"""What runs a model's networks: torch, or ONNX Runtime in float or int8."""

import hashlib
from functools import cached_property
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from eegloom.core.arrays import Array, Network
from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.embedder.network import Embedder
from eegloom.embedder.onnx import Runtime, export_onnx
from eegloom.embedder.probe import Decision
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hardware import device_of
from eegloom.training.weights import weights_hash

Engine = Literal["torch", "onnx", "int8"]


class Engines:
    """Exports each network once, when it is first needed. The tokenizer has no int8 form."""

    def __init__(self, name: Engine, tokenizer: Tokenizer, embedder: Embedder | None) -> None:
        if name not in get_args(Engine):
            raise EegloomError(
                f"There is no engine '{name}'. {suggest_spelling(name, get_args(Engine))}"
            )
        self.name, self._tokenizer = name, tokenizer
        self._int8 = embedder.int8 if embedder and name == "int8" else None
        if name == "int8" and not self._int8:
            raise EegloomError("This model has no int8 form. Train it with embedder.int8=true.")
        self._float: Runtime | None = None
        self._fingerprint = ""
        self._by_montage: dict[tuple[str, ...], Runtime] = {}

    def decision(self, embedder: Embedder) -> Decision:
        return (self._int8 or embedder).decision

    def onnx(self, embedder: Embedder) -> bytes:
        return (self._int8 or embedder).onnx

    def fingerprint(self, embedder: Embedder) -> str:
        if not self._fingerprint:
            int8 = self._int8 and hashlib.sha256(self._int8.onnx).hexdigest()
            self._fingerprint = int8 or weights_hash(embedder)
        return self._fingerprint

    @cached_property
    def tokenizer_fingerprint(self) -> str:
        return weights_hash(self._tokenizer)

    def embedding(self, embedder: Embedder) -> Network:
        if self.name != "onnx":
            return (self._int8 or embedder).vectors
        self._float = self._float or Runtime(embedder.onnx)
        return self._float

    def tokenizing(self, channels: tuple[str, ...]) -> Network:
        tokenizer, device = self._tokenizer, device_of(self._tokenizer)
        electrodes = tokenizer.config.electrode_rows(channels).to(device)
        if self.name != "torch" and channels not in self._by_montage:
            samples = tokenizer.config.preprocess.window_samples
            content = export_onnx(
                _FirstLevel(tokenizer, electrodes), len(channels), samples, "tokens"
            )
            self._by_montage[channels] = Runtime(content)

        @torch.no_grad()
        def tokens(batch: Array) -> Array:
            signals = torch.from_numpy(batch).to(device)
            if self.name == "torch":
                return tokenizer.tokenize(signals, electrodes).cpu().numpy()
            first = torch.from_numpy(self._by_montage[channels](batch)).to(device)
            return tokenizer.with_further_levels(first, signals, electrodes).cpu().numpy()

        return tokens


class _FirstLevel(nn.Module):
    electrodes: Tensor

    def __init__(self, tokenizer: Tokenizer, electrodes: Tensor) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.register_buffer("electrodes", electrodes)

    def forward(self, signals: Tensor) -> Tensor:
        cosines = self.tokenizer.latents(signals, self.electrodes) @ self.tokenizer.codebook.codes.T
        return cosines.argmax(1).view(*signals.shape[:2], -1)
