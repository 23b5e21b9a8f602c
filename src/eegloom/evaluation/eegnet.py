"""braindecode's EEGNet as a baseline, trained by the same loop and batches as the model."""

import math
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.arrays import Array, Network
from eegloom.core.console import log
from eegloom.corpus.store import Corpus
from eegloom.embedder.end_to_end import prediction_losses
from eegloom.embedder.fitting import SAMPLE_WINDOWS, ReadoutData
from eegloom.embedder.readouts.predictive import ClassReadout, ValueReadout
from eegloom.embedder.readouts.problem import problem_of
from eegloom.embedder.sampling import BalancedBatches
from eegloom.embedder.settings import EmbedderSettings
from eegloom.nn.signal import SignalInfo
from eegloom.targets.baselines import band_pass
from eegloom.training.hardware import device_of
from eegloom.training.hooks import KeepBest
from eegloom.training.loop import Job, train
from eegloom.training.settings import RuntimeSettings
from eegloom.training.task import Batch, Metrics, Task

_BAND_HZ = 1, 45
_CLIP_DEVIATIONS = 10
_SHORTEST_POINTS = 32  # EEGNet pools by 4, and then by 8.


def train_eegnet(
    signal: SignalInfo, training: Corpus, data: ReadoutData, steps: int, device: torch.device
) -> Network | None:
    """Return its best checkpoint, with vectors as the model's, or None if it cannot be run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            from braindecode.models import EEGNet
    except (ImportError, OSError) as error:
        log.info("EEGNet is no baseline here, as braindecode does not import: %.200s.", error)
        return None
    is_value = data.labels.dtype.kind == "f"
    settings = EmbedderSettings(
        label=data.target.label, target="value" if is_value else "classes", steps=steps, parts={}
    )
    torch.manual_seed(0)
    task = _EegNetLearning(EEGNet, signal, training, data, settings)
    runtime = RuntimeSettings.model_validate({"device": device.type})
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using padding='same'")  # It remarks on a copy.
        job = Job(Path(folder), 0, runtime, [KeepBest("balanced_loss", higher_is_better=False)])
        train(task, settings, job, title="Training EEGNet")
    readout = ValueReadout if is_value else ClassReadout
    return lambda signals: readout.encode_prediction(task.score(signals)).numpy()


class _EegNetLearning(Task):
    """EEGNet reads 1 to 45 Hz at 100 Hz, scaled to unit size and with artefacts clipped."""

    def __init__(
        self,
        new_network: type[nn.Module],
        signal: SignalInfo,
        training: Corpus,
        data: ReadoutData,
        settings: EmbedderSettings,
    ) -> None:
        super().__init__()
        self.signal, self.corpus, self.data = signal, training, data
        self.labels = data.encode(training)
        self.batches = BalancedBatches(training, settings, seed=0)
        self.batches_per_pass = math.ceil(len(training) / settings.batch_size)
        sample = training.at_most(SAMPLE_WINDOWS).batches(signal.channels)
        deviations = [band_pass(batch, signal, *_BAND_HZ).std(-1) for batch in sample]
        self.scale_uv = np.median(np.concatenate(deviations), axis=0)[:, None] + 1e-6
        _, channels, points = self._prepare(training.read(np.arange(1), signal.channels)).shape
        outputs = data.target.count_outputs(data.training)
        self.network = new_network(n_chans=channels, n_outputs=outputs, n_times=points)

    def batch(self, index: int) -> Batch:
        windows, _ = self.batches.draw(index)
        slide = np.random.default_rng(index).random(len(windows))
        signals = self.corpus.read(windows, self.signal.channels, slide)
        return {"signals": self._prepare(signals), "labels": torch.from_numpy(self.labels[windows])}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"loss": prediction_losses(self.network(batch["signals"]), batch["labels"]).mean()}

    def validate(self) -> tuple[Metrics, Tensor]:
        positions = self.data.folds[-1].scored
        scores = torch.cat([self.score(batch) for batch in self.data.batches(positions)])
        labels = self.data.labels[positions]
        losses = prediction_losses(scores, torch.from_numpy(labels))
        return {"balanced_loss": float(problem_of(labels).weights @ losses.numpy())}, losses

    def parts(self) -> dict[str, nn.Module]:
        return {}

    @torch.no_grad()
    def score(self, signals: Array) -> Tensor:
        """Map preprocessed (window, channel, sample) to (window, output)."""
        scores: Tensor = self.network(self._prepare(signals).to(device_of(self)))
        return scores.cpu()

    def _prepare(self, signals: Array) -> Tensor:
        scaled = torch.from_numpy(band_pass(signals, self.signal, *_BAND_HZ) / self.scale_uv)
        padding = max(0, _SHORTEST_POINTS - scaled.shape[-1])
        return F.pad(scaled.float().clamp(-_CLIP_DEVIATIONS, _CLIP_DEVIATIONS), (0, padding))
