"""pyRiemann as labs script it: Butterworth filters on whole recordings, and logistic regression.

python -m benchmarks.own_script STUDY...    (the finished folds of benchmarks.decoding p300 or adhd)

The report's baselines filter each window alone and share the model's head. This is a check that
those choices do not weaken them.
"""

import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from pyriemann.estimation import Covariances, ERPCovariances
from pyriemann.tangentspace import TangentSpace
from scipy import signal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.finished_study import open_split
from eegloom.core.arrays import Array
from eegloom.corpus.store import EVENT, Corpus
from eegloom.study.params import read_params

_EVOKED_BAND_HZ = 1, 30
_BANDS_HZ = (1, 4), (4, 8), (8, 13), (13, 30), (30, 40)


def filter_and_cut(corpora: list[Corpus], band_hz: tuple[int, int]) -> Array:
    """Return the corpora's windows within a band, as (window, channel, sample)."""
    settings, windows = corpora[0].settings, []
    sections = signal.butter(4, band_hz, "bandpass", fs=settings.rate_hz, output="sos")
    for corpus in corpora:
        for number, entry in enumerate(corpus.entries):
            samples = np.load(corpus.folder / "signals" / entry.file)
            filtered = signal.sosfiltfilt(sections, samples.T)
            for offset in corpus.table["offset"][corpus.table["entry"] == number]:
                windows.append(filtered[:, offset : offset + settings.window_samples])
    return np.array(windows)


def score_study(study: Path) -> float:
    """Return ERP covariances' AUROC for trials, or else band covariances' balanced accuracy."""
    label = read_params(study / "params.yaml").embedder.label
    corpora = [open_split(study, split) for split in ("train", "validation", "test")]
    are_trials = label == EVENT
    if are_trials:
        corpora = [corpus.trials() for corpus in corpora]
    labels = np.concatenate([corpus.labels(label) for corpus in corpora])
    fitted, features = np.arange(len(labels)) < len(labels) - len(corpora[-1]), []
    for band_hz in [_EVOKED_BAND_HZ] if are_trials else _BANDS_HZ:
        covariances = ERPCovariances(estimator="oas") if are_trials else Covariances("oas")
        windows, tangent = (
            filter_and_cut(corpora, band_hz),
            make_pipeline(covariances, TangentSpace()),
        )
        features.append(tangent.fit(windows[fitted], labels[fitted]).transform(windows))
    head: Any = LogisticRegression(class_weight="balanced", max_iter=1000)
    if not are_trials:  # Five bands give far more features, which need a strong penalty.
        head = make_pipeline(StandardScaler(), head.set_params(C=0.01))
    table, scorer = (
        np.hstack(features),
        get_scorer("roc_auc" if are_trials else "balanced_accuracy"),
    )
    return float(scorer(head.fit(table[fitted], labels[fitted]), table[~fitted], labels[~fitted]))


if __name__ == "__main__":
    scores = [score_study(Path(study)) for study in sys.argv[1:]]
    print(f"{fmean(scores):.3f}, from {', '.join(f'{score:.3f}' for score in scores)}")
