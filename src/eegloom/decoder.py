"""scikit-learn estimators that train the pipeline's trunks and readout on trials in memory."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.core.section import Section, assign_dotted_keys, validate_settings
from eegloom.corpus.in_memory import split_trials
from eegloom.corpus.open_source import open_source
from eegloom.corpus.settings import PreprocessSettings
from eegloom.corpus.sources import ArrayInfo, Mne
from eegloom.corpus.store import EVENT
from eegloom.embedder.settings import EmbedderSettings
from eegloom.embedder.train import train_embedder
from eegloom.model import Embeddings, Model
from eegloom.recordings.options import Unit
from eegloom.targets import TargetKind
from eegloom.targets.folds import choose_validation
from eegloom.training.loop import Job
from eegloom.training.settings import RuntimeSettings


class _Settings(Section):
    """The sections of params.yaml that an estimator heeds."""

    preprocess: PreprocessSettings = PreprocessSettings()
    embedder: EmbedderSettings = EmbedderSettings()
    runtime: RuntimeSettings = RuntimeSettings()


class _TrialEstimator(BaseEstimator):  # type: ignore[misc]
    """What `Decoder` and `ValueDecoder` share."""

    _TARGET: ClassVar[TargetKind]

    def __init__(
        self,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        unit: Unit = "uV",
        trunks: Sequence[str] = ("auto",),
        settings: Mapping[str, Any] | None = None,
        random_state: int = 0,
    ) -> None:
        self.rate_hz = rate_hz
        self.channels = channels
        self.unit = unit
        self.trunks = trunks
        self.settings = settings
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _train(self, X: Any, labels: Array, groups: Any) -> None:
        """Set `model_` and `shares_`. `labels` has each trial's class or value, as text."""
        trials, self.array_info_ = self._read_trials(X, self._stated_info)
        check_consistent_length(trials, labels, groups)
        settings = self._build_settings(trials.shape[2] / self.array_info_.require()[0])
        groups, is_validation = choose_validation(
            labels,
            None if groups is None else np.asarray(groups),
            are_classes=self._TARGET == "classes",
        )
        with open_source(trials, settings.preprocess, self.array_info_) as opened:
            splits = split_trials(opened, settings.preprocess, labels, groups, is_validation)
        with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
            job = Job(Path(folder), self.random_state, settings.runtime)
            embedder, _ = train_embedder(*splits, None, settings.embedder, job)
        self.model_ = Model.bundle(None, embedder)
        self.shares_ = dict(zip(embedder.trunks, embedder.readout.shares.tolist(), strict=True))

    def _embed(self, X: Any) -> Embeddings:
        check_is_fitted(self, "model_")
        # An array is as the constructor says. What that leaves open is as it was in training.
        rate_hz, channels, unit = self._stated_info
        fitted = self.array_info_
        array_info = ArrayInfo(rate_hz or fitted.rate_hz, channels or fitted.channels, unit)
        trials, array_info = self._read_trials(X, array_info)
        return self.model_.embed(trials, **array_info._asdict())

    @property
    def _stated_info(self) -> ArrayInfo:
        channels = self.channels
        if not (channels is None or isinstance(channels, str)):
            channels = tuple(channels)
        return ArrayInfo(self.rate_hz, channels, self.unit)

    @staticmethod
    def _read_trials(X: Any, array_info: ArrayInfo) -> tuple[Array, ArrayInfo]:
        """Return (trial, channel, sample) with its description, which Epochs bring themselves."""
        parts: Any = [X] if isinstance(X, Mne) else X  # Cross-validation splits Epochs into a list.
        if len(parts) and isinstance(parts[0], Mne):
            first: Any = parts[0]
            kinds = zip(first.ch_names, first.get_channel_types(), strict=True)
            names = [
                name for name, kind in kinds if kind == "eeg" and name not in first.info["bads"]
            ]
            X = np.concatenate([epochs.get_data(names, verbose="error") for epochs in parts])
            array_info = ArrayInfo(first.info["sfreq"], tuple(names), "V")
        trials = np.asarray(X)
        if trials.ndim != 3:
            raise EegloomError(f"X has the shape {trials.shape}, not (trial, channel, sample).")
        if array_info.rate_hz is None:
            raise EegloomError("An array needs its sampling rate, as in Decoder(rate_hz=250).")
        numbered = tuple(f"ch{number + 1}" for number in range(trials.shape[1]))
        return trials, array_info._replace(channels=array_info.channels or numbered)

    def _build_settings(self, window_s: float) -> _Settings:
        values = _Settings().model_dump(mode="json")
        assign_dotted_keys(values, {"embedder.trunks": self.trunks, **(self.settings or {})})
        values["preprocess"]["window_s"] = window_s
        values["embedder"] |= {"label": EVENT, "target": self._TARGET}
        return validate_settings(_Settings, values, type(self).__name__)


class Decoder(ClassifierMixin, _TrialEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of EEG trials, which finds the method that suits them.

    `X` is MNE Epochs or a (trial, channel, sample) array. It needs no filtering.

    Args:
        rate_hz: The sampling rate of arrays.
        channels: The names of an array's channels. By default they are numbered.
        unit: The unit of arrays: "V", "mV", "uV" or "nV". MNE's `get_data()` gives "V". Epochs
            state their own rate, channels and unit.
        trunks: The setting `embedder.trunks`.
        settings: Other settings of `preprocess`, `embedder` and `runtime`, such as
            {"preprocess.low_pass_hz": 40}.
        random_state: The seed.

    Attributes:
        classes_: The classes, in the order of the columns of `predict_proba`.
        shares_: Each trunk's share of the answer.
        model_: The trained `Model`, which can be saved, or given files and streams.
    """

    _TARGET = "classes"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on the trials `X`, whose classes are `y`.

        `groups` names each trial's person or session, so that trunks are weighed by how they do on
        unseen ones. Without it, stretches of consecutive trials are held out.
        """
        y = column_or_1d(y)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise EegloomError(f"y has {len(self.classes_)} class, but telling them apart takes 2.")
        self._train(X, self.classes_.astype(str)[numbers], groups)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return (trial, class) probabilities, which take all classes to be equally common."""
        embedded = self._embed(X)
        assert embedded.classes
        assert embedded.probabilities is not None
        columns = [embedded.classes.index(name) for name in self.classes_.astype(str)]
        return embedded.probabilities[:, columns]

    def predict(self, X: Any) -> Array:
        """Return each trial's likeliest class."""
        numbers = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[numbers])


class ValueDecoder(RegressorMixin, _TrialEstimator):  # type: ignore[misc]
    """A scikit-learn regressor of EEG trials. Its arguments are those of `Decoder`."""

    _TARGET = "value"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on the trials `X`, whose values are `y`. `groups` is as for `Decoder.fit`."""
        values = column_or_1d(y, dtype=float)
        if not np.isfinite(values).all():
            raise EegloomError("y holds NaN or infinity. Leave those trials out.")
        self._train(X, values.astype(str), groups)
        return self

    def predict(self, X: Any) -> Array:
        """Return each trial's value."""
        return np.asarray(self._embed(X).predicted)
