"""braindecode's networks for motor imagery, trained as their papers advise.

Trials are band-passed and standardised. Half of each batch is recombined from segments of trials
of one class (Lotte, 2015). The kernels last as long as in the papers, whose signals have 250 Hz.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from braindecode import models
from pyriemann.utils.base import invsqrtm
from scipy import signal
from torch import Tensor
from torch.nn import functional as F

from benchmarks.trials.scripts import Script
from benchmarks.trials.tasks import Split, Task
from eegloom.core.arrays import Array

_RATE_HZ = 80
_BAND_HZ = 4, 38
_STEPS, _BATCH_SIZE = 600, 32
_SEGMENTS = 8
_SHALLOW = {"filter_time_length": 8, "pool_time_length": 24, "pool_time_stride": 5}
_ATCNET = {
    "conv_block_kernel_length_1": 20,
    "conv_block_pool_size_1": 3,
    "conv_block_pool_size_2": 5,
}


def train_network(
    task: Task, split: Split, *, name: str, arguments: dict[str, Any], aligned: bool
) -> Array:
    """If `aligned`, each person's mean covariance is whitened first (He and Wu, 2020)."""
    trials = signal.resample_poly(task.filter(*_BAND_HZ), _RATE_HZ, round(task.rate_hz), axis=2)
    if aligned:
        for person in set(task.people):
            own = trials[task.people == person]
            trials[task.people == person] = invsqrtm((own @ own.mT).mean(0)) @ own
    signals = torch.from_numpy(trials / trials[split.train].std()).float()
    classes, numbers = np.unique(task.labels, return_inverse=True)
    training, labels = signals[split.train], torch.from_numpy(numbers[split.train])

    torch.manual_seed(0)
    shape = {"n_chans": signals.shape[1], "n_times": signals.shape[2], "sfreq": _RATE_HZ}
    network = getattr(models, name)(n_outputs=len(classes), **shape, **arguments)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    for _ in range(_STEPS):
        drawn = torch.randperm(len(labels))[:_BATCH_SIZE]
        whole, half = drawn.chunk(2)
        batch = torch.cat([training[whole], _recombine(training, labels, labels[half])])
        optimizer.zero_grad()
        F.cross_entropy(network(batch), labels[drawn]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return np.asarray(network.eval()(signals[split.test]).softmax(1))


def _recombine(trials: Tensor, labels: Tensor, wanted: Tensor) -> Tensor:
    """Make a trial of each `wanted` class, from segments of several trials of that class."""
    donors = torch.multinomial((wanted[:, None] == labels).float(), _SEGMENTS, replacement=True)
    segments = trials.tensor_split(_SEGMENTS, dim=2)
    return torch.cat([segment[donors[:, n]] for n, segment in enumerate(segments)], dim=2)


NETWORKS: dict[str, Script] = {
    name + ", aligned" * aligned: partial(
        train_network, name=name, arguments=arguments, aligned=aligned
    )
    for name, arguments, aligned in [
        ("ShallowFBCSPNet", _SHALLOW, False),
        ("ShallowFBCSPNet", _SHALLOW, True),
        ("ATCNet", _ATCNET, True),
        ("EEGConformer", _SHALLOW, True),
    ]
}
