"""Controls: how well the label is predicted from possible confounds, such as eye movements.

Each control gets the model's readout, and is fitted and scored on the model's windows.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from scipy import fft, signal
from torch import Tensor

from eegloom.core.arrays import Array, apply_to_batches
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.fitting.features import Extractor, WindowBatch, extract_features
from eegloom.embedder.fitting.readout import fit_readout
from eegloom.evaluation.systems.names import CONTROLS, COVARIATE_PREFIX
from eegloom.evaluation.systems.scoring import System
from eegloom.recordings.electrodes.channels import is_near_the_eyes
from eegloom.targets.base import WindowVectors, are_time_locked, belongs_to

Control = Callable[[Corpus], dict[str, Array]]
"""Maps windows to one or more named (window, feature) arrays."""

MUSCLE_FROM_HZ = 30

_RHYTHM_EDGES_HZ = (1, 4, 8, 13, 20, 30)
_MUSCLE_EDGES_HZ = (MUSCLE_FROM_HZ, 38, 47, 53, 57, 63, 80, 100)  # Mains have bands of their own.
_BEFORE_EVENT_S = 1
_WAVEFORM_TERMS = 24
_MAX_CHANNELS = 16
_TYPICAL_TRIALS = 200
_MAX_COLUMN_VALUES = 200


def fit_controls(data: ReadoutData, covariates: Sequence[str] = ()) -> Iterator[tuple[str, System]]:
    """Yield each control that applies to the target and these recordings, with its name."""
    if not data.target.has_controls:
        return
    for name, control in _list_controls(data):
        yield name, _fit_control(control, data)
    for column in covariates:
        if column not in CONTROLS and (covariate := _describe_covariate(data, column)):
            yield COVARIATE_PREFIX + column, _fit_control(covariate, data)


class _ControlExtractor(Extractor):
    def __init__(self, control: Control, example: Corpus) -> None:
        self.control = control
        self.rows = dict.fromkeys(control(example.at_most(1)), 1)

    def transform(self, windows: Corpus) -> dict[str, Array]:
        return {name: values.astype(np.float32) for name, values in self.control(windows).items()}

    def extract(self, batch: WindowBatch, names: Collection[str]) -> dict[str, Tensor]:
        return {name: torch.from_numpy(v) for name, v in self.transform(batch.windows).items()}


def _fit_control(control: Control, data: ReadoutData) -> System:
    extractor = _ControlExtractor(control, data.training)
    readout, decision = fit_readout(extract_features(extractor, data), data, extractor)
    return System(lambda w: WindowVectors(w, readout.predict(extractor.transform(w))), decision)


def _list_controls(data: ReadoutData) -> Iterator[tuple[str, Control]]:
    training, label = data.training, data.target.label
    time_locked = are_time_locked(label, training.settings)
    eeg = [name for name in data.channels if name not in training.settings.other_channels]
    spread = eeg[:: (len(eeg) - 1) // _MAX_CHANNELS + 1] if eeg else data.channels
    if eyes := list(filter(is_near_the_eyes, eeg)):
        yield "eyes", partial(_describe_signals, channels=eyes, time_locked=time_locked)
    if training.settings.low_pass_hz > MUSCLE_FROM_HZ:
        yield "muscle", lambda windows: {"power": _band_power(windows, spread, _MUSCLE_EDGES_HZ)}
    if belongs_to(training, label, "recording") and all(e.hum for e in training.entries):
        yield "hum", lambda windows: {"hum": windows.per_window(lambda entry: entry.hum)}
    if time_locked:
        sample = _describe_time_before(training.at_most(_TYPICAL_TRIALS), spread, {})
        typical = {name: np.median(values, axis=0) for name, values in sample.items()}
        yield "before_event", partial(_describe_time_before, channels=spread, typical=typical)
    for column in ("dataset", "session"):
        values = np.unique(np.concatenate([split.labels(column) for split in data.splits]))
        if column != label and 1 < len(values) <= _MAX_COLUMN_VALUES:
            yield column, partial(_one_hot, column=column, values=values)


def _describe_covariate(data: ReadoutData, column: str) -> Control | None:
    """A number comes with its distance from the median, and the median stands in where it lacks."""
    values = np.unique(np.concatenate([split.distinct(column) for split in data.splits]))
    if len(values[values != ""]) < 2:
        return None
    if data.training.label_type(column) == "text":
        return partial(_one_hot, column=column, values=values[:_MAX_COLUMN_VALUES])
    median = np.nanmedian(np.concatenate([split.values(column) for split in data.splits]))

    def describe(windows: Corpus) -> dict[str, Array]:
        offsets = np.nan_to_num(windows.values(column) - median)
        return {"value": np.column_stack([offsets, np.abs(offsets)])}

    return describe


def _describe_signals(
    windows: Corpus, channels: Sequence[str], time_locked: bool
) -> dict[str, Array]:
    """Return the power of the rhythms and, for trials, the slow part of the waveform."""

    def slow_waves(signals: Array) -> Array:
        return np.asarray(fft.dct(signals, norm="ortho")[..., :_WAVEFORM_TERMS])

    features = {"power": _band_power(windows, channels, _RHYTHM_EDGES_HZ)}
    if time_locked:
        features["waveform"] = _apply(slow_waves, windows, channels)
    return features


def _describe_time_before(
    trials: Corpus, channels: Sequence[str], typical: dict[str, Array]
) -> dict[str, Array]:
    """Describe the second before each event. Where it was not recorded, use `typical`."""
    changes = {"window_s": min(_BEFORE_EVENT_S, trials.settings.window_s), "baseline_s": None}
    settings, table = trials.settings.model_copy(update=changes), trials.table.copy()
    back_s = table["start_s"] - table["event_onset_s"] + settings.window_s
    table["offset"] -= np.ceil(back_s.clip(min=0) * settings.rate_hz).astype(int)
    is_missing = table["offset"] < 0
    table["offset"][is_missing] = 0
    earlier = replace(trials, table=table, settings=settings)
    features = _describe_signals(earlier, channels, time_locked=True)
    for name, values in typical.items():
        features[name][is_missing] = values
    return features


def _one_hot(windows: Corpus, column: str, values: Array) -> dict[str, Array]:
    return {"one_hot": windows.labels(column)[:, None] == values}


def _band_power(windows: Corpus, channels: Sequence[str], edges_hz: Sequence[int]) -> Array:
    """Return each channel's mean log power in each band, which is robust to narrow peaks."""
    rate_hz = windows.settings.rate_hz
    length = min(rate_hz, windows.settings.window_samples)
    bands = [slice(low, high) for low, high in pairwise(edges_hz) if low < rate_hz // 2]

    def measure(signals: Array) -> Array:
        logs = np.log(signal.welch(signals, rate_hz, nperseg=length, nfft=rate_hz)[1] + 1e-16)
        return np.stack([logs[..., band].mean(-1) for band in bands], axis=-1)

    return _apply(measure, windows, channels)


def _apply(measure: Callable[[Array], Array], windows: Corpus, channels: Sequence[str]) -> Array:
    # No channel is repaired from others, unless the cleaning needs them all.
    covariance = windows.covariance if windows.cleaning else None
    batches = replace(windows, covariance=covariance, screen=None).batches(channels)
    return apply_to_batches(measure, batches, len(windows)).reshape(len(windows), -1)
