"""scikit-learn estimators that train the pipeline's trunks and readout on trials in memory."""

import copy
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import (
    Tags,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from eegloom.core.arrays import Array
from eegloom.core.errors import EegloomError, format_list, input_errors, prefix_errors
from eegloom.core.section import Section, assign_dotted_keys, validate_settings
from eegloom.corpus.in_memory import split_trials
from eegloom.corpus.store import EVENT
from eegloom.embedder.settings import EmbedderSettings
from eegloom.embedder.train import train_embedder
from eegloom.model import Embeddings, Model
from eegloom.model.transfer import belongs_to_people, calibrate_to_person, calibrate_to_target
from eegloom.preprocessing.inputs.epochs import (
    adapt_to_types,
    choose_channels,
    describe_epochs,
    list_epochs,
    stack_epochs,
)
from eegloom.preprocessing.inputs.open_windows import open_windows
from eegloom.preprocessing.inputs.sources import ArrayInfo, adapt_settings
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.recordings.electrodes.selection import rename_to_keep_all
from eegloom.recordings.options import Unit
from eegloom.targets import TargetKind
from eegloom.targets.base import Effort
from eegloom.targets.folds import choose_validation
from eegloom.training.loop import Job
from eegloom.training.settings import RuntimeSettings


class _Settings(Section):
    """The sections of params.yaml that an estimator reads."""

    preprocess: PreprocessSettings = PreprocessSettings()
    embedder: EmbedderSettings = EmbedderSettings()
    runtime: RuntimeSettings = RuntimeSettings()


class _TrialEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """What `Decoder` and `ValueDecoder` share."""

    model_: Model
    _TARGET: ClassVar[TargetKind]
    # MOABB silently drops whatever an estimator has not requested.
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ["groups", "subjects", "X_target_unlabeled", "X_target_labeled", "y_target_labeled"], True
    )

    def __init__(
        self,
        *,
        rate_hz: float | None = None,
        channels: Sequence[str] | None = None,
        unit: Unit = "uV",
        effort: Effort = "standard",
        trunks: Sequence[str] = ("auto",),
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.rate_hz = rate_hz
        self.channels = channels
        self.unit = unit
        self.effort = effort
        self.trunks = trunks
        self.settings = settings
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = True  # Missing samples make a channel bad in that trial.
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        subjects: Any = None,
        X_target_unlabeled: Any = None,
        X_target_labeled: Any = None,
        y_target_labeled: Any = None,
    ) -> Self:
        """Train on the trials `X`, whose classes or values are `y`.

        Args:
            X: MNE Epochs, or a (trial, channel, sample) array.
            y: Each trial's class or value.
            groups: Each trial's person or session, so that trunks are weighed by how they do on
                unseen ones. Without it, blocks of consecutive trials are held out.
            subjects: Each trial's person. If there are several, they take the place of `groups`.
            X_target_unlabeled: Trials of the person to be decoded, to calibrate the model with.
            X_target_labeled: Such trials with labels. They take the place of the unlabelled ones.
            y_target_labeled: Their classes or values.
        """
        with _unfitted_on_failure(self), input_errors():
            with input_errors(ValueError):
                labels = self._fit_labels(_check_labels(y))
                groups, subjects = (g if g is None else column_or_1d(g) for g in (groups, subjects))
                check_consistent_length(labels, groups, subjects)
                self.seed_ = _choose_seed(self.random_state)
            if subjects is not None and (groups is None or len(set(subjects)) > 1):
                groups = subjects
            self._train(X, labels, groups)
            people = groups if subjects is None else subjects
            self.is_personal_ = (
                None if people is None else belongs_to_people(self.model_, labels, people)
            )
            if target := self._embed_target(
                X, X_target_unlabeled, X_target_labeled, y_target_labeled
            ):
                self.model_ = calibrate_to_target(self.model_, *target, self.is_personal_)
        return self

    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Return a copy that is adapted to the person of the trials `X`.

        Args:
            X: That person's trials. Without `y`, there must be at least ten, and their classes
                must be about as common as in training.
            y: Their classes or values, if those are known.
        """
        calibrated, embedded = copy.copy(self), self._embed(X)
        with input_errors():
            labels = None if y is None else self._encode_target_labels(embedded, y)
            calibrated.model_ = calibrate_to_person(
                self.model_, embedded, labels, self.is_personal_
            )
        return calibrated

    def answered(self, X: Any) -> Array:
        """Return whether each trial gets an answer. For the others, `predict` only guesses."""
        return self._embed(X).answered

    @abstractmethod
    def _fit_labels(self, y: Array) -> Array:
        """Check `y`, set the attributes that describe it, and return `_encode_labels(y)`."""

    @abstractmethod
    def _encode_labels(self, y: Array) -> Array:
        """Return each trial's class or value as the text by which the model knows it."""

    def _train(self, X: Any, labels: Array, groups: Array | None) -> None:
        array_info, tmin, self.channel_types_ = self._stated_info, None, {}
        if parts := list_epochs(X):
            tmin = getattr(parts[0], "tmin", None)  # `describe_epochs` refuses a Raw.
            settings = self._build_settings(len(parts[0].times) / parts[0].info["sfreq"], tmin)
            self.channel_types_ = choose_channels(parts, settings.preprocess.other_channels)
            array_info = describe_epochs(parts[0], self.channel_types_)
            self._warn_of_unused_channels(array_info)
            X = stack_epochs(parts, list(self.channel_types_), settings.preprocess)
        trials, self.array_info_ = _check_trials(X, array_info)
        with input_errors(ValueError):
            check_consistent_length(trials, labels)
        with prefix_errors("X"):
            rate_hz, channels, _ = self.array_info_.require()
        settings = self._build_settings(trials.shape[2] / rate_hz, tmin)
        preprocess = adapt_to_types(settings.preprocess, self.channel_types_)
        rename = rename_to_keep_all(channels, adapt_settings(preprocess, channels, False))
        preprocess = preprocess.model_copy(update={"rename": rename})
        groups, is_validation = choose_validation(
            labels, groups, are_classes=self._TARGET == "classes"
        )
        with open_windows(trials, preprocess, self.array_info_) as opened:
            splits = split_trials(opened, preprocess, labels, groups, is_validation)
        with torch.random.fork_rng(devices=[]):
            job = Job(seed=self.seed_, runtime=settings.runtime)
            embedder, _ = train_embedder(*splits, None, settings.embedder, job)
        self.model_, self.n_features_in_ = Model.bundle(None, embedder), len(channels)
        self.shares_ = dict(zip(embedder.trunks, embedder.readout.shares.tolist(), strict=True))

    def _embed_target(
        self, X: Any, X_unlabeled: Any, X_labeled: Any, y_labeled: Any
    ) -> tuple[Embeddings, Array | None] | None:
        """Return the vectors and any labels of the target's trials, or None if there are none."""
        if (X_labeled is None) != (y_labeled is None):
            raise EegloomError("Give X_target_labeled and y_target_labeled together.")
        trials = X_unlabeled if X_labeled is None else X_labeled
        if trials is None:
            return None
        try:
            if bool(list_epochs(trials)) != bool(list_epochs(X)):
                raise EegloomError("Only one of them is Epochs.")
            embedded = self._embed(trials)
        except EegloomError as error:
            raise EegloomError(
                f"The target's trials are unlike X. {error} In a Pipeline, they pass through the "
                "earlier steps only if its transform_input names them."
            ) from error
        if y_labeled is None:
            return embedded, None
        return embedded, self._encode_target_labels(embedded, y_labeled)

    def _encode_target_labels(self, embedded: Embeddings, y: Any) -> Array:
        with input_errors(ValueError):
            check_consistent_length(embedded.start_s, y)
            return self._encode_labels(_check_labels(y))

    @input_errors()
    def _embed(self, X: Any) -> Embeddings:
        check_is_fitted(self, "model_")
        # The constructor's arguments describe an array. Any that are None take the fitted value.
        stated, fitted = self._stated_info, self.array_info_
        array_info = fitted._replace(
            rate_hz=stated.rate_hz or fitted.rate_hz,
            channels=stated.channels or fitted.channels,
            unit=stated.unit,
        )
        if parts := list_epochs(X):
            types = choose_channels(parts, known=fitted.channels or ())
            array_info = describe_epochs(parts[0], types)
            self._check_same_quantity(types)
            array_info = array_info._replace(positions=array_info.positions or fitted.positions)
            X = stack_epochs(parts, list(types), self.model_.config.preprocess)
        trials, array_info = _check_trials(X, array_info)
        return self.model_.embed(trials, **array_info._asdict())

    def _check_same_quantity(self, types: dict[str, str]) -> None:
        is_csd, was_csd = ("csd" in kinds.values() for kinds in (types, self.channel_types_))
        if self.channel_types_ and is_csd != was_csd:
            raise EegloomError(
                f"X holds {'current source densities' if is_csd else 'voltages'}, but the Epochs "
                "in fit did not. Apply compute_current_source_density to both, or to neither."
            )

    @property
    def _stated_info(self) -> ArrayInfo:
        channels = self.channels
        if not (channels is None or isinstance(channels, str)):
            channels = tuple(channels)
        return ArrayInfo(self.rate_hz, channels, self.unit)

    def _warn_of_unused_channels(self, used: ArrayInfo) -> None:
        named = self._stated_info.channels or ()
        if unused := [name for name in named if name not in (used.channels or ())]:
            warnings.warn(
                f"These channels are not used, as the Epochs lack them, mark them bad or give them "
                f"another type: {format_list(unused)}. set_channel_types can change that.",
                stacklevel=4,
            )

    def _build_settings(self, window_s: float, tmin: float | None) -> _Settings:
        """Validate the settings. `tmin` is the start time of Epochs, and None for an array."""
        values = _Settings().model_dump(mode="json")
        stated = {"embedder.effort": self.effort, "embedder.trunks": self.trunks}
        assign_dotted_keys(values, {**stated, **(self.settings or {})})
        values["preprocess"]["window_s"] = window_s
        values["embedder"] |= {"label": EVENT, "target": self._TARGET}
        if tmin is not None:
            preprocess = values["preprocess"]
            preprocess["event_offset_s"] = preprocess["event_offset_s"] or float(tmin)
            if preprocess["event_windows"] == "auto":
                preprocess["event_windows"] = "onset"
        return validate_settings(_Settings, values, type(self).__name__)


class Decoder(ClassifierMixin, _TrialEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of EEG trials, which finds the method that suits them.

    `X` is MNE Epochs or a (trial, channel, sample) array. It needs no filtering. Every channel
    of an array is used. Of Epochs, the EEG channels are used, or else the current source densities,
    or else the intracranial channels, but none that is marked bad. Epochs are cropped to the time
    span of the training Epochs, and refused if they do not cover it.

    Args:
        rate_hz: The sampling rate of arrays.
        channels: The names of an array's channels. By default they are numbered.
        unit: The unit of arrays: "V", "mV", "uV" or "nV". MNE's `get_data()` gives "V". Epochs
            state their own rate, channels and unit.
        effort: "quick" to explore, "standard", or "best", which also trains a network.
        trunks: The names of the feature extractors to combine, as in `embedder.trunks`.
        settings: Other settings of `preprocess`, `embedder` and `runtime`, such as
            {"preprocess.low_pass_hz": 40}.
        random_state: The seed, or a RandomState to draw it from. With None, each fit differs.

    Attributes:
        classes_: The classes, in the order of the columns of `predict_proba`.
        shares_: Each trunk's weight in the ensemble, by the trunk's name.
        model_: The trained `Model`, which can be saved, or given files and streams.
    """

    _TARGET = "classes"

    def predict_proba(self, X: Any) -> Array:
        """Return (trial, class) probabilities, under uniform class priors.

        The columns follow `classes_`. A trial without an answer gets equal probabilities.
        """
        return self._order_probabilities(self._embed(X))

    def predict(self, X: Any) -> Array:
        """Return each trial's likeliest class.

        Trials without an answer get the classes equally often, at random, with a warning. The
        same trials get the same guesses.
        """
        embedded = self._embed(X)
        numbers, unanswered = self._order_probabilities(embedded).argmax(1), ~embedded.answered
        _warn_of_guesses(unanswered, "a random class")
        random = np.random.default_rng([self.seed_, zlib.crc32(embedded.embeddings.tobytes())])
        in_turn = np.resize(random.permutation(len(self.classes_)), unanswered.sum())
        numbers[unanswered] = random.permutation(in_turn)
        return np.asarray(self.classes_[numbers])

    def _fit_labels(self, y: Array) -> Array:
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise EegloomError(f"y has {len(self.classes_)} class, but telling them apart takes 2.")
        return self._encode_labels(y)

    def _encode_labels(self, y: Array) -> Array:
        names = dict(zip(self.classes_, self.classes_.astype(str), strict=True))
        return np.array([names.get(label, str(label)) for label in y])

    def _order_probabilities(self, embedded: Embeddings) -> Array:
        assert embedded.classes
        assert embedded.probabilities is not None
        columns = [embedded.classes.index(name) for name in self.classes_.astype(str)]
        return embedded.probabilities[:, columns]


class ValueDecoder(RegressorMixin, _TrialEstimator):  # type: ignore[misc]
    """A scikit-learn regressor of EEG trials. Its arguments are those of `Decoder`.

    Attributes:
        mean_: The mean of the values in training.
        shares_: Each trunk's weight in the ensemble, by the trunk's name.
        model_: The trained `Model`, which can be saved, or given files and streams.
    """

    _TARGET = "value"

    def predict(self, X: Any) -> Array:
        """Return each trial's value. A trial without an answer gets `mean_`, with a warning."""
        embedded = self._embed(X)
        assert embedded.predicted is not None
        _warn_of_guesses(~embedded.answered, "the mean of training")
        return np.where(embedded.answered, embedded.predicted, self.mean_)

    def _fit_labels(self, y: Array) -> Array:
        self.mean_ = float(y.astype(float).mean())
        return self._encode_labels(y)

    def _encode_labels(self, y: Array) -> Array:
        values = y.astype(float)
        if not np.isfinite(values).all():
            raise EegloomError("y holds NaN or infinity. Leave those trials out.")
        return values.astype(str)


@contextmanager
def _unfitted_on_failure(estimator: BaseEstimator) -> Iterator[None]:
    """Remove all fitted attributes if the block fails, so that no half-refitted model is left."""
    try:
        yield
    except BaseException:
        for name in [name for name in vars(estimator) if name.endswith("_")]:
            delattr(estimator, name)
        raise


def _choose_seed(random_state: Any) -> int:
    generator = check_random_state(random_state)
    return int(random_state if isinstance(random_state, Integral) else generator.randint(2**31 - 1))


def _check_labels(y: Any) -> Array:
    """Return `y` as a (trial,) array. It is not empty, and has no NaN or infinity."""
    column = column_or_1d(y, warn=True)
    return np.asarray(check_array(column, dtype=None, ensure_2d=False, input_name="y"))


def _check_trials(X: Any, array_info: ArrayInfo) -> tuple[Array, ArrayInfo]:
    """Return (trial, channel, sample) with its description. Unnamed channels are numbered."""
    with input_errors(ValueError):
        trials = check_array(X, ensure_all_finite=False, ensure_2d=False, allow_nd=True)
    if trials.ndim != 3:
        raise EegloomError(f"X has the shape {trials.shape}, not (trial, channel, sample).")
    if array_info.rate_hz is None:
        raise EegloomError("An array needs its sampling rate, as in Decoder(rate_hz=250).")
    numbered = tuple(f"ch{number + 1}" for number in range(trials.shape[1]))
    return trials, array_info._replace(channels=array_info.channels or numbered)


def _warn_of_guesses(unanswered: Array, guess: str) -> None:
    if unanswered.any():
        warnings.warn(
            f"The signal or the model supports no answer for {unanswered.sum()} of "
            f"{len(unanswered)} trials, which get {guess}. answered(X) says which they are.",
            stacklevel=3,
        )
