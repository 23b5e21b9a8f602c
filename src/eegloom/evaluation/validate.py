"""The validate stage: the one look at the test people."""

from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from eegloom import plots
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.embedder.scoring import enrolment, headline, score, verification_trials
from eegloom.embedder.selection import labelled
from eegloom.embedder.whitening import Whitening
from eegloom.evaluation.baselines import log_spectra
from eegloom.metrics import error_curve


@dataclass(frozen=True)
class Validation:
    metrics: dict[str, Any]
    figure: Figure


def validate(
    embedder: Embedder, training: Corpus, test: Corpus, *, fitted_windows: int
) -> Validation:
    """Score every test window, noisy ones too. Whatever is fitted sees `training` only."""
    label, channels = embedder.config.label, embedder.config.channels
    training = labelled(training, label, channels, "training").usable().at_most(fitted_windows)
    test = labelled(test, label, channels, "test")

    training_spectra = log_spectra(training, channels)
    whiten = Whitening(training_spectra.shape[1]).fit(training_spectra, training.labels(label))
    vectors = {
        "model": (embedder.vectors(test).numpy(), embedder.vectors(training).numpy()),
        "baseline": (whiten(log_spectra(test, channels)).numpy(), whiten(training_spectra).numpy()),
    }
    scores = {
        name: score(own, test, label, seen, training) for name, (own, seen) in vectors.items()
    }
    metrics: dict[str, Any] = scores | {
        "label": label,
        "people": len(set(test.labels("subject"))),
        "windows": len(test),
        "clean_windows": int(test.clean.sum()),
    }
    if label != "subject":
        metric = headline(label)[0]
        heights = {name: {"balanced accuracy": figures[metric]} for name, figures in scores.items()}
        return Validation(metrics, plots.bars("Test people", "Balanced accuracy", heights))
    curves = {
        name: error_curve(verification_trials(own, test)) for name, (own, _) in vectors.items()
    }
    metrics["people_with_one_recording"] = enrolment(test)[1]
    return Validation(metrics, plots.error_curves(curves))
