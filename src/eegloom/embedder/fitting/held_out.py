"""Answers for whole recordings, each by a fit that has not seen it, to fit a rule in time on."""

import copy
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch

from eegloom.core.arrays import Array, spread_evenly
from eegloom.core.console import progress
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.fitting.features import Extractor, WindowBatch
from eegloom.embedder.readouts import Features, Readout
from eegloom.preprocessing.quality.limits import QualityLimits
from eegloom.targets.classes.classifier import Classifier
from eegloom.targets.events.run import WindowProbabilities
from eegloom.training.feed import EVALUATION_BATCH

_MOST_WINDOWS = 300_000
_BLOCK_WINDOWS = 2000
_SAMPLE = 500


@torch.no_grad()
def answer_held_out(
    readout: Readout,
    features: Features,
    data: ReadoutData,
    extractor: Extractor,
    classifier: Classifier,
    cut: Callable[[Corpus], Corpus],
) -> list[WindowProbabilities]:
    """Answer for the training and the validation recordings, with the fit of each fold in turn.

    `cut` maps a split's trials to the windows that are wanted. A trunk that was trained on all of
    the training split leaves only validation.
    """
    readout, extractor = copy.deepcopy((readout, extractor))
    splits = [cut(_all_trials(sample)) for sample in data.splits]
    splits = [_thin_out(windows, _MOST_WINDOWS / sum(map(len, splits))) for windows in splits]
    by_split = [data.fold_numbers(splits[0]), np.full(len(splits[1]), len(data.folds) - 1)]
    if extractor.in_sample:
        by_split[0][:] = -1
    probabilities = [np.zeros((len(each), len(classifier.classes)), np.float32) for each in splits]
    limits = QualityLimits.fit(
        data.training.at_most(_SAMPLE).batches(data.channels), data.training.settings
    )

    def classify(windows: Corpus, fold: int) -> Iterator[Array]:
        """As in a new file, a window without usable signal gets no answer."""
        for start in range(0, len(windows), EVALUATION_BATCH):
            some = windows.subset(np.arange(start, min(start + EVALUATION_BATCH, len(windows))))
            signals = some.read(np.arange(len(some)), data.channels)
            batch = WindowBatch(some, torch.from_numpy(signals), torch.full((len(some),), fold))
            extracted = extractor.extract(batch, extractor.rows)
            vectors = readout.predict({n: v.float().cpu().numpy() for n, v in extracted.items()})
            usable = limits.judge(signals, windows.settings, np.array(True)).usable
            yield classifier.probabilities(vectors * usable[:, None])

    with progress("Replaying the held-out recordings", len(data.folds)) as advance:
        for number, fold in enumerate(data.folds):
            split = int(number == len(data.folds) - 1)
            if len(rows := np.flatnonzero(by_split[split] == number)):
                supervised = extractor.extract_supervised(data, fold.fitted)
                readout.refit({**features, **supervised}, data.labels, fold.fitted)
                windows, member = splits[split].subset(rows), -1 if split else number
                probabilities[split][rows] = np.concatenate(list(classify(windows, member)))
            advance()
    return [
        WindowProbabilities(windows.subset(folds >= 0), answers[folds >= 0])
        for windows, folds, answers in zip(splits, by_split, probabilities, strict=True)
    ]


def _all_trials(sample: Corpus) -> Corpus:
    trials = sample.trials()
    return trials.subset(np.isin(trials.table["entry"], sample.table["entry"]))


def _thin_out(windows: Corpus, share: float) -> Corpus:
    """Keep about `share` of the windows, in long blocks that are evenly spread."""
    blocks = np.arange(len(windows)) // _BLOCK_WINDOWS
    kept = spread_evenly(blocks[-1] + 1, math.ceil(share * (blocks[-1] + 1)))
    return windows.subset(np.isin(blocks, kept))
