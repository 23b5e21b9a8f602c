"""The embedder: trunks turn a window into features, and the readout joins those into a vector.

A few dozen people are too few to learn much from raw samples, so most trunks are classical
features, and most of the work is done in closed form.
"""

import shutil
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from eegloom.core.arrays import Array, Network
from eegloom.core.migrations.models import rename_embedder_weights_1
from eegloom.core.provenance import Provenance
from eegloom.core.storage import write_file
from eegloom.embedder.cleaning import Cleaner
from eegloom.embedder.config import EmbedderConfig
from eegloom.embedder.export.onnx import ONNX_FILE, Runtime, export_onnx, read_onnx
from eegloom.embedder.fitting.selection import WindowSelector
from eegloom.embedder.foreign.build import TrustedCode, check_trust
from eegloom.embedder.partial_cap import embed_with_imputation
from eegloom.embedder.readouts import READOUTS
from eegloom.embedder.trunks import CustomTrunks, Trunks
from eegloom.embedder.trunks.base import SeparableTrunk
from eegloom.preprocessing.quality.imputation import BAND_STARTS_HZ
from eegloom.preprocessing.quality.limits import QualityLimits
from eegloom.targets.decision import Decision
from eegloom.training.hardware import device_of
from eegloom.training.weights import load_tensors, load_weights, save_tensors, save_weights

_BEFORE_REFIT = "before_refit.safetensors"


@dataclass(frozen=True)
class Int8Embedder:
    """The quantized twin, as an ONNX file. Its vectors do not compare with the float model's."""

    onnx: bytes = field(repr=False)
    decision: Decision

    @cached_property
    def embed(self) -> Network:
        return Runtime(self.onnx)


class Embedder(nn.Module):
    """A network from preprocessed (window, channel, sample) to vectors. See `config.channels`."""

    covariance: Tensor
    """The channels' covariance in training, by which training interpolates missing ones."""
    band_covariances: Tensor
    """The same for each band, by which a model imputes missing and bad ones."""
    decision: Decision

    def __init__(self, config: EmbedderConfig, custom_trunks: CustomTrunks | None = None) -> None:
        super().__init__()
        self.config = config
        self.custom_trunks = custom_trunks or {}
        self.cleaner = Cleaner(config.channels, config.preprocess)
        self.trunks = Trunks(config.signal, config.trunks, self.custom_trunks)
        new_readout = READOUTS[config.readout]
        self.readout = new_readout(self.trunks.widths, self.trunks.rows, config.trunks.outputs)
        self.register_buffer("covariance", torch.eye(len(config.channels)))
        if config.has_band_covariances:
            by_band = self.covariance.repeat(len(BAND_STARTS_HZ), 1, 1)
            self.register_buffer("band_covariances", by_band)
        self.int8: Int8Embedder | None = None
        self.replaced_by_refit: dict[str, Tensor] = {}
        """The earlier values of the weights that were fitted again with the validation people."""

    def forward(self, signals: Tensor) -> Tensor:
        """Return the (window, dimension) unit vectors."""
        return self.readout.forward(self.trunks.forward(self.cleaner.forward(signals)))

    def embed(self, signals: Array, engine: Network | None = None) -> Array:
        """Map a (window, channel, sample) array to (window, dimension) unit vectors.

        Channels that are missing or bad are 0. An `engine`, such as ONNX Runtime, runs the network
        in place of torch.
        """
        return embed_with_imputation(
            signals,
            engine or self._run,
            self._band_covariances,
            self.config.preprocess.rate_hz,
            self._drop_imputed,
        )

    def impute_for(self, network: Network) -> Network:
        """Give another network, such as a baseline, the same imputation of channels that are 0."""
        rate_hz = self.config.preprocess.rate_hz
        return lambda signals: embed_with_imputation(
            signals, network, self._band_covariances, rate_hz
        )

    @property
    def selector(self) -> WindowSelector:
        """The selector of the windows that the embedder can be trained or scored on."""
        config, covariance = self.config, self.covariance.cpu().numpy()
        cleaning = self.cleaner.for_arrays()
        return WindowSelector(config.target, config.channels, config.limits, covariance, cleaning)

    @cached_property
    def quality(self) -> QualityLimits:
        """The limits of signal quality within which the embedder answers."""
        config = self.config
        return config.quality or QualityLimits.for_any_eeg(len(config.channels), config.preprocess)

    @torch.inference_mode()
    def _run(self, signals: Array) -> Array:
        return self.forward(torch.from_numpy(signals).to(device_of(self))).cpu().numpy()

    def _band_covariances(self) -> Array:
        """A model of format version 1 has one covariance, which then stands for every band."""
        stored = self.band_covariances if self.config.has_band_covariances else self.covariance
        return stored.expand(len(BAND_STARTS_HZ), -1, -1).cpu().numpy()

    def _drop_imputed(self, vectors: Array, lacking: Array) -> Array:
        imputed = {
            name: trunk.features_of(torch.from_numpy(lacking[self.cleaner.rows]))
            for name, trunk in self.trunks.items()
            if isinstance(trunk, SeparableTrunk)
        }
        return self.readout.drop_imputed_features(torch.from_numpy(vectors), imputed).numpy()

    @cached_property
    def onnx(self) -> bytes:
        """The network as an ONNX file. It is slow to make, and stored only beside an int8 one."""
        shape = len(self.config.channels), self.config.preprocess.window_samples
        return export_onnx(self, *shape, "embeddings")

    def record_refit(self, before: dict[str, Tensor], validation: Provenance) -> None:
        """Keep the weights that fitting on validation replaced, to compare models on its people."""
        after, provenance = self.state_dict(), self.config.provenance
        self.replaced_by_refit = {n: old for n, old in before.items() if not old.equal(after[n])}
        changes = {"provenance": provenance | validation, "provenance_before_refit": provenance}
        self.config = self.config.model_copy(update=changes)

    def before_refit(self) -> Self:
        """Return the embedder that was fitted on training alone. Validation still tuned it."""
        provenance = self.config.provenance_before_refit
        if provenance is None:
            return self
        changes = {"provenance": provenance, "provenance_before_refit": None}
        earlier = type(self)(self.config.model_copy(update=changes), self.custom_trunks)
        earlier.load_state_dict(self.state_dict() | self.replaced_by_refit)
        earlier.decision = replace(self.decision, rule=self.decision.rule.with_alignment(None))
        return earlier.to(device_of(self)).eval()

    def save(self, folder: Path) -> None:
        self.config.save(folder)
        self.decision.save(folder, self.config.provenance)
        # Another model may have been saved here before.
        (folder / ONNX_FILE).unlink(missing_ok=True)
        shutil.rmtree(folder / "int8", ignore_errors=True)
        (folder / _BEFORE_REFIT).unlink(missing_ok=True)
        if self.config.provenance_before_refit:
            save_tensors(folder / _BEFORE_REFIT, self.replaced_by_refit)
        if self.int8:
            write_file(folder / ONNX_FILE, self.onnx)
            write_file(folder / "int8" / ONNX_FILE, self.int8.onnx)
            self.int8.decision.save(folder / "int8", self.config.provenance)
        save_weights(self, folder)

    @classmethod
    def load(
        cls,
        folder: Path,
        custom_trunks: CustomTrunks | None = None,
        trust_code: TrustedCode = False,
    ) -> Self:
        config = EmbedderConfig.load(folder)
        check_trust(config.trunks.networks.values(), trust_code)
        embedder = cls(config, custom_trunks)
        load_weights(embedder, folder, migrate=rename_embedder_weights_1)
        embedder.decision = Decision.load(folder, config.target.rule)
        if embedder.config.provenance_before_refit:
            embedder.replaced_by_refit = load_tensors(folder / _BEFORE_REFIT)
        if (folder / "int8").exists():
            embedder.onnx = read_onnx(folder)
            decision = Decision.load(folder / "int8", config.target.rule)
            embedder.int8 = Int8Embedder(read_onnx(folder / "int8"), decision)
        return embedder.eval()
