"""The vectors, predictions and tokens that a model returns."""

import reprlib
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from eegloom.core.arrays import Array, open_arrays, save_arrays
from eegloom.model.result_files import TABLE_ENDINGS, save_table


class ArrayResult:
    """The base of dataclasses whose fields are saved as the arrays of an .npz file."""

    VERSION: ClassVar[int] = 1

    def save(self, path: str | PathLike[str]) -> None:
        """Write the format's version, and every field that is not None, to an .npz file."""
        save_arrays(path, self.VERSION, vars(self))

    def __repr__(self) -> str:
        fields = []
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                fields.append(f"{name}=<{value.dtype} {value.shape}>")
            else:
                fields.append(f"{name}={reprlib.repr(value)}")
        return f"{type(self).__name__}({', '.join(fields)})"


@dataclass(frozen=True, repr=False)
class Embeddings(ArrayResult):
    """One vector for each window of a recording, as `Model.embed` returns them.

    Attributes:
        embeddings: The (window, dimension) vectors. Each has unit length, so the dot product of
            two is their cosine.
        start_s: The (window,) times at which the windows start, in seconds.
        clean: (window,) flags, False where a recorded channel is bad, clipped or too large.
        answered: (window,) flags, False where the signal or the model supports no answer. The
            classes are then equally probable, and `predicted` is empty or NaN.
        labels: Each window's true label where that is known, such as a trial's class or an
            epoch's event, and otherwise an empty string.
        simulated: Whether the recording is simulated, or the model was trained on simulated data.
        classes: The names of the columns of `probabilities`, or None unless the model has classes.
        probabilities: The (window, class) probabilities from the model's classifier, or else
            None.
        model: The fingerprint of the model that made the vectors. A gallery refuses vectors with
            another model's fingerprint.
        predicted: The (window,) likeliest classes, or values. A model of people gives None.
        commands: The (window,) commands, each given at its window's end, with empty text for none.
            It is None unless the model has a rule for these windows.
    """

    embeddings: Array
    start_s: Array
    clean: Array
    answered: Array = field(default_factory=lambda: np.empty(0, bool), kw_only=True)
    labels: Array
    simulated: bool
    classes: tuple[str, ...] | None = None
    probabilities: Array | None = None
    model: str | None = None
    predicted: Array | None = None
    commands: Array | None = None

    def __post_init__(self) -> None:
        if not self.answered.size:  # Vectors that a caller made need no flags.
            object.__setattr__(self, "answered", np.ones(len(self.start_s), bool))

    def without_vectors(self) -> "Predictions":
        """Return a copy without `embeddings`, for a model of classes or of a value."""
        return Predictions(**{name: v for name, v in vars(self).items() if name != "embeddings"})

    def save(self, path: str | PathLike[str]) -> None:
        """Write a table if `path` ends in .parquet or .csv, and otherwise an .npz file.

        A table has a row for each window. Its columns are start_s, clean, label, simulated,
        answered, p_<class> for each class or else a value's predicted, any command, and
        e0, e1 and so on.
        """
        columns = {} if self.classes or self.predicted is None else {"predicted": self.predicted}
        columns |= {f"e{number}": values for number, values in enumerate(self.embeddings.T)}
        _save_answers(self, Path(path), columns)


@dataclass(frozen=True, repr=False)
class Predictions(ArrayResult):
    """A class or a value for each window, as `Model.predict` returns them.

    The attributes are those of `Embeddings`, without the vectors.
    """

    predicted: Array
    start_s: Array
    clean: Array
    answered: Array = field(kw_only=True)
    labels: Array
    simulated: bool
    classes: tuple[str, ...] | None = None
    probabilities: Array | None = None
    model: str | None = None
    commands: Array | None = None

    def save(self, path: str | PathLike[str]) -> None:
        """Write a table if `path` ends in .parquet or .csv, and otherwise an .npz file.

        A table's columns are start_s, clean, label, simulated, answered, any p_<class>, any
        command, and predicted.
        """
        _save_answers(self, Path(path), {"predicted": self.predicted})


@dataclass(frozen=True, repr=False)
class Tokens(ArrayResult):
    """The codes for each second of each channel, as `Model.tokenize` returns them.

    Attributes:
        tokens: The (window, channel, patch, level) codes, as integers. A patch is one second.
        start_s: The (window,) times at which the windows start, in seconds.
        channels: The names of the channels, in the order of the second axis of `tokens`.
        simulated: Whether the recording is simulated, or the model was trained on simulated data.
        tokenizer: The fingerprint of the tokenizer that made the codes, which `Model.decode`
            checks. If it is None, any tokenizer that fits their shape decodes them.
    """

    tokens: Array
    start_s: Array
    channels: tuple[str, ...]
    simulated: bool = False
    tokenizer: str | None = None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read an .npz file that `save` or `eegloom tokenize` wrote.

        Raises:
            EegloomError: The file is missing, damaged, or in a newer format.
        """
        expected = "a file from `eegloom tokenize`, with tokens, start_s and channels"
        with open_arrays(path, cls.VERSION, expected) as saved:
            return cls(
                tokens=saved["tokens"],
                start_s=saved["start_s"],
                channels=tuple(map(str, saved["channels"])),
                simulated=bool(saved.get("simulated")),
                tokenizer=str(saved.get("tokenizer", "")) or None,
            )


def _save_answers(
    result: Embeddings | Predictions, path: Path, last_columns: dict[str, Array]
) -> None:
    """Write an .npz file, or a table of the columns that all results have and `last_columns`."""
    if path.suffix.lower() not in TABLE_ENDINGS:
        save_arrays(path, result.VERSION, vars(result))
        return
    columns = {"start_s": result.start_s, "clean": result.clean, "label": result.labels}
    columns["simulated"] = np.full(len(result.labels), result.simulated)
    columns["answered"] = result.answered
    if result.classes and result.probabilities is not None:
        for name, probabilities in zip(result.classes, result.probabilities.T, strict=True):
            columns[f"p_{name}"] = probabilities
    if result.commands is not None:
        columns["command"] = result.commands
    save_table(path, result.VERSION, columns | last_columns)
