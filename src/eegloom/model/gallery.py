"""Enrolled recordings: who or what a new one is, and which stretches are most like a given one."""

import reprlib
from dataclasses import dataclass
from os import PathLike
from typing import NamedTuple

import numpy as np

from eegloom.core.arrays import Array, open_arrays, save_arrays
from eegloom.core.errors import EegloomError
from eegloom.metrics import normalise, templates
from eegloom.model.bundle import Model
from eegloom.model.results import Embeddings

VERSION = 1


@dataclass(frozen=True)
class Identity:
    name: str | None
    """None if even the nearest label is below the threshold."""
    nearest: str
    score: float
    """The windows' median cosine with that label or, with no gallery, their mean probability."""
    threshold: float


@dataclass(frozen=True)
class Match:
    recording: str
    start_s: float
    label: str
    score: float


class _Enrolled(NamedTuple):
    labels: Array
    vectors: Array
    start_s: Array


class Gallery:
    """Vectors of one model, by the name of their recording."""

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise EegloomError(f"A gallery needs a loaded model: eegloom.load({model!r}).")
        self.model, self.simulated = model, False
        self._recordings: dict[str, _Enrolled] = {}

    def __len__(self) -> int:
        return len(self._recordings)

    def __repr__(self) -> str:
        return f"Gallery(recordings={len(self)}, labels={reprlib.repr(self.labels)})"

    @property
    def stranger_rate(self) -> float:
        """About how often one window of a stranger passes the model's threshold for some label."""
        return 1 - (1 - self.model.decision.error_rate) ** len(self.labels)

    @property
    def labels_by_recording(self) -> dict[str, set[str]]:
        return {name: set(own.labels.tolist()) - {""} for name, own in self._recordings.items()}

    @property
    def labels(self) -> list[str]:
        return sorted(set().union(*self.labels_by_recording.values()))

    def add(self, recording: str, embedded: Embeddings, label: str = "") -> None:
        """It replaces any recording of that name. With no `label`, trials keep their classes,
        and a recording the label it had. Windows with none are only searched.
        """
        self._check_model(embedded)
        if not label and not any(embedded.labels) and recording in self._recordings:
            before = np.unique(self._recordings[recording].labels)
            label = str(before[0]) if len(before) == 1 else ""
        labels = np.full(len(embedded.start_s), label) if label else embedded.labels
        self._recordings[recording] = _Enrolled(labels, embedded.embeddings, embedded.start_s)
        self.simulated |= embedded.simulated

    def identify(self, embedded: Embeddings, *, threshold: float | None = None) -> Identity:
        """The model's threshold gave equal errors on the validation people."""
        self._check_model(embedded)
        if not self.labels:
            raise EegloomError("The gallery has no labelled recording. Enroll some, with --name.")
        joined = self._joined()
        names, directions = templates(joined.vectors, joined.labels)
        names, directions = names[names != ""], directions[names != ""]
        scores = np.median(embedded.embeddings @ directions.T, axis=0)
        threshold = self.model.threshold if threshold is None else threshold
        nearest, score = str(names[scores.argmax()]), float(scores.max())
        return Identity(nearest if score >= threshold else None, nearest, score, threshold)

    def search(self, query: Embeddings, *, top: int = 10, within: str = "") -> list[Match]:
        """The windows nearest to the mean of `query`. They overlap neither each other, nor the
        query, if that lies `within` one of the gallery's recordings.
        """
        self._check_model(query)
        direction, matches = normalise(query.embeddings.mean(0)), []
        length_s = self.model.config.preprocess.window_s - 1e-6
        for recording, own in self._recordings.items():
            scores = own.vectors @ direction
            for start_s in query.start_s if recording == within else ():
                scores[np.abs(own.start_s - start_s) < length_s] = -np.inf
            for _ in range(top):
                if (score := float(scores.max())) == -np.inf:
                    break
                start_s = float(own.start_s[scores.argmax()])
                matches.append(Match(recording, start_s, str(own.labels[scores.argmax()]), score))
                scores[np.abs(own.start_s - start_s) < length_s] = -np.inf
        return sorted(matches, key=lambda match: -match.score)[:top]

    def save(self, path: str | PathLike[str]) -> None:
        if not self._recordings:
            raise EegloomError(f"The gallery is empty, so {path} was not written.")
        joined = self._joined()
        arrays = {
            "model": self.model.fingerprint,
            "simulated": self.simulated,
            "recordings": list(self._recordings),
            "windows": [len(own.start_s) for own in self._recordings.values()],
            "labels": joined.labels,
            "embeddings": joined.vectors,
            "start_s": joined.start_s,
        }
        save_arrays(path, VERSION, arrays)

    @classmethod
    def load(cls, path: str | PathLike[str], model: Model) -> "Gallery":
        gallery = cls(model)
        with open_arrays(path, VERSION, "a gallery from `eegloom enroll`") as saved:
            if saved["model"] != model.fingerprint:
                raise EegloomError(
                    f"{path} was made with another model, whose vectors do not compare with "
                    "this one's. Use that model, or enroll again into a new gallery."
                )
            edges = saved["windows"].cumsum()[:-1]
            parts = (np.split(saved[name], edges) for name in ("labels", "embeddings", "start_s"))
            enrolled = zip(*parts, strict=True)
            for name, own in zip(saved["recordings"].tolist(), enrolled, strict=True):
                gallery._recordings[name] = _Enrolled(*own)
            gallery.simulated = bool(saved["simulated"])
        return gallery

    def _check_model(self, embedded: Embeddings) -> None:
        if not isinstance(embedded, Embeddings):
            raise EegloomError("A gallery takes what model.embed(source) returns.")
        if embedded.model not in (None, self.model.fingerprint):
            raise EegloomError(
                "These vectors come from another model than the gallery's, and do not compare. "
                "Embed with gallery.model."
            )

    def _joined(self) -> _Enrolled:
        return _Enrolled(*map(np.concatenate, zip(*self._recordings.values(), strict=True)))


def classify(embedded: Embeddings, threshold: float = 0) -> Identity:
    """By the model's own classes, which need no gallery."""
    if not embedded.classes or embedded.probabilities is None:
        raise EegloomError("A model of people has no classes of its own. Enroll a gallery.")
    means = embedded.probabilities.mean(0)
    nearest, score = embedded.classes[means.argmax()], float(means.max())
    return Identity(nearest if score >= threshold else None, nearest, score, threshold)
