"""The validate stage: the one look at the test people."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eegloom import plots
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.embedder.scoring import enrolment, headline, label_trials, score
from eegloom.embedder.whitening import Whitening
from eegloom.evaluation.baselines import log_spectra
from eegloom.metrics import error_curve
from eegloom.tokenizer.config import TokenizerConfig, marks_of


@dataclass(frozen=True)
class Validation:
    metrics: dict[str, Any]
    figure: Figure


def validate(
    embedder: Embedder, training: Corpus, test: Corpus, *, fitted_windows: int
) -> Validation:
    """Score every test window, noisy ones too. Whatever is fitted sees `training` only."""
    label, channels = embedder.config.label, embedder.config.channels
    training = embedder.windows_of(training, "training").usable().at_most(fitted_windows)
    test = embedder.windows_of(test, "test")

    training_spectra = log_spectra(training, channels)
    whiten = Whitening(training_spectra.shape[1]).fit(training_spectra, training.labels(label))
    # Unseen people enrol themselves, so nothing needs the training windows' vectors.
    needed = 0 if label == "subject" == test.held_out else len(training)
    training = training.subset(np.arange(needed))
    vectors = {
        "baseline": (
            whiten(log_spectra(test, channels)).numpy(),
            whiten(training_spectra[:needed]).numpy(),
        ),
        "model": (embedder.vectors(test).numpy(), embedder.vectors(training).numpy()),
    }
    scores = {
        name: score(own, test, label, seen, training) for name, (own, seen) in vectors.items()
    }
    metrics: dict[str, Any] = scores | {
        "label": label,
        "held_out": test.held_out,
        "people": len(set(test.labels("subject"))),
        "windows": len(test),
        "clean_windows": int(test.clean.sum()),
    }
    if label != "subject":
        metric = headline(label)[0]
        heights = {name: {"balanced accuracy": figures[metric]} for name, figures in scores.items()}
        return Validation(metrics, plots.bars("The test split", "Balanced accuracy", heights))
    curves = {
        name: error_curve(label_trials(own, test, label, seen, training))
        for name, (own, seen) in vectors.items()
    }
    if test.held_out == "subject":
        metrics["people_with_one_recording"] = enrolment(test)[1]
    return Validation(metrics, plots.error_curves(curves))


def seen_in_pretraining(tokenizer: TokenizerConfig, test: Corpus) -> int:
    """Test people whom a reused tokenizer has met. Names count only where people are held out."""
    seen, first = set(tokenizer.seen), 0 if test.held_out == "subject" else 1
    return len(
        {entry.row.person for entry in test.entries if seen.intersection(marks_of(entry)[first:])}
    )
