"""The model, fitted again on signals from which the eyes or the muscles' band are removed."""

from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import fft

from eegloom.core.arrays import Array
from eegloom.core.console import log, warnings_only
from eegloom.corpus.store import Corpus, Entry
from eegloom.embedder.config import EmbedderConfig
from eegloom.embedder.network import Embedder
from eegloom.embedder.settings import EmbedderSettings
from eegloom.embedder.train import train_embedder
from eegloom.evaluation.new_files import with_context
from eegloom.evaluation.systems.controls import MUSCLE_FROM_HZ
from eegloom.evaluation.systems.scoring import System, score_system
from eegloom.recordings.electrodes.channels import is_near_the_eyes
from eegloom.targets.outcome import Outcome
from eegloom.training.hardware import device_of
from eegloom.training.loop import Job
from eegloom.training.settings import RuntimeSettings


def list_removable(config: EmbedderConfig, controls: Collection[str]) -> list[str]:
    """Return those of the `controls` whose source can be removed, and leave a signal."""
    leaves_a_signal = {
        "eyes": not all(map(is_near_the_eyes, config.signal.channels)),
        "muscle": config.signal.band_hz[0] < MUSCLE_FROM_HZ,
    }
    return [name for name in controls if leaves_a_signal.get(name)]


def score_without(
    sources: Collection[str], embedder: Embedder, training: Corpus, validation: Corpus, test: Corpus
) -> Outcome:
    """Fit the default trunks without the removable `sources`, and answer for the test windows."""
    log.info("Fitting the model again without: %s.", ", ".join(sources))
    config, device = embedder.config, device_of(embedder)
    windows, is_scored = with_context(embedder, test)
    training, validation, windows = (
        _remove(sources, config, corpus) for corpus in (training, validation, windows)
    )
    settings = EmbedderSettings(
        label=config.label,
        target=config.target_kind,
        neighbours=embedder.decision.rule.uses_neighbours,
    ).model_copy(update=dict(config.limits))
    job = Job(runtime=RuntimeSettings.model_validate({"device": device.type}))
    with warnings_only():
        refitted, _ = train_embedder(training, validation, None, settings, job)
    assert windows.screen
    windows = replace(windows, screen=windows.screen._replace(limits=refitted.quality))
    system = System.from_network(refitted.to(device).embed, config.channels, refitted.decision)
    return score_system(system, config.target, windows)[0].subset(is_scored)


def _remove(sources: Collection[str], config: EmbedderConfig, corpus: Corpus) -> Corpus:
    """Return a corpus as if `preprocess` had left those sources out."""
    changes: dict[str, Any] = {}
    if "eyes" in sources:
        beside = filter(is_near_the_eyes, config.signal.channels)
        changes["clean"] = tuple({"eyes": None} | dict.fromkeys(config.preprocess.clean))
        changes["eye_channels"] = (*config.preprocess.eye_channels, *beside)
    if "muscle" in sources:
        changes["low_pass_hz"] = MUSCLE_FROM_HZ
        corpus = _LowPassed(**{field.name: getattr(corpus, field.name) for field in fields(corpus)})
    return corpus.with_settings(corpus.settings.model_copy(update=changes))


class _LowPassed(Corpus):
    def _read_samples(self, entry: Entry, offset: int) -> Array:
        spectra = fft.dct(super()._read_samples(entry, offset), axis=0)
        spectra[round(2 * MUSCLE_FROM_HZ * self.settings.window_s) :] = 0
        return np.asarray(fft.idct(spectra, axis=0))
