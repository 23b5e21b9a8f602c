"""Use a trained model as a step of a scikit-learn pipeline."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import eegloom
from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError
from eegloom.corpus.sources import Mne
from eegloom.model import Model
from eegloom.recordings.options import Unit


class EmbeddingTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer that turns each window of EEG into a trained model's vector.

    It takes MNE Epochs or a (window, channel, sample) array, with windows of the model's length.
    `fit` learns nothing from them, so nothing leaks between the folds of a cross-validation.

    Args:
        model: A model's folder, its MLflow URI, or a model that `eegloom.load` returned.
        rate_hz: The sampling rate of arrays. The default is the model's rate.
        channels: The names of an array's channels, in order. The default is `model.channels`.
        unit: The unit of arrays: "V", "mV", "uV" or "nV". MNE's `get_data()` gives "V". Epochs
            state their own rate, channels and unit.
        preprocessed: Whether the windows are already filtered and resampled as the model needs.
        device: Where to load a folder or URI: "auto", "cuda", "mps" or "cpu".

    Attributes:
        model_: The loaded model, once `fit` has been called.

    Example:
        pipeline = make_pipeline(EmbeddingTransformer("outputs/model"), LogisticRegression())
        cross_val_score(pipeline, epochs, labels)
    """

    def __init__(
        self,
        model: str | PathLike[str] | Model,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        unit: Unit = "uV",
        preprocessed: bool = False,
        device: str = "auto",
    ) -> None:
        self.model = model
        self.rate_hz = rate_hz
        self.channels = channels
        self.unit = unit
        self.preprocessed = preprocessed
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the model and return the transformer. `X` and `y` are ignored."""
        if isinstance(self.model, Model):
            self.model_ = self.model
        else:
            self.model_ = eegloom.load(self.model, device=self.device)
        return self

    def transform(self, X: Any) -> Array:
        """Return the (window, dimension) vectors of `X`, each of unit length.

        Args:
            X: MNE Epochs, a list of Epochs, or a (window, channel, sample) array.

        Raises:
            EegloomError: `X` has another shape, or its windows or channels do not fit the model.
        """
        check_is_fitted(self)
        if isinstance(X, Mne):
            return self._embed(X)
        if len(X) and isinstance(X[0], Mne):  # Cross-validation splits Epochs into a list.
            return np.concatenate([self._embed(epochs) for epochs in X])
        windows = np.asarray(X)
        if windows.ndim != 3:
            raise EegloomError(f"X has the shape {windows.shape}, not (window, channel, sample).")
        return self._embed(
            windows,
            unit=self.unit,
            rate_hz=self.rate_hz or self.model_.config.preprocess.rate_hz,
            channels=self.model_.channels if self.channels is None else self.channels,
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the output columns' names: e0, e1 and so on. `input_features` is ignored."""
        check_is_fitted(self)
        return np.array([f"e{number}" for number in range(self.model_.dimensions)], object)

    def _embed(self, source: Any, **array_info: Any) -> Array:
        return self.model_.embed(source, preprocessed=self.preprocessed, **array_info).embeddings
