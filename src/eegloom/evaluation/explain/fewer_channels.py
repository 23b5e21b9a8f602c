"""How much a model's score drops when it gets fewer channels than it was trained on."""

import math

import numpy as np

from eegloom.core.arrays import Array
from eegloom.corpus.store import Corpus
from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.network import Embedder
from eegloom.evaluation.results import CapScore
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.statistics.estimates import estimate_difference, estimate_metrics
from eegloom.evaluation.systems.scoring import System, score_system
from eegloom.nn.places import channel_places, spread_over_scalp
from eegloom.preprocessing.other_caps import LEAST_READ_SHARE
from eegloom.targets.outcome import Outcome


def measure_fewer_channels(
    embedder: Embedder, data: ReadoutData, test: Corpus, settings: EvaluationSettings
) -> list[CapScore]:
    """Score a sample of the test windows with all channels, with half and with a quarter."""
    channels, target = embedder.config.channels, data.target
    windows = settings.fewer_channels_windows
    places = channel_places(channels, embedder.config.positions)
    sample = target.limit_labels(test, windows).at_most(windows, keeping="recording")
    training = data.training
    if data.full_sample:
        training = target.limit_labels(data.full_sample, windows, beside=sample)
    counts = {math.ceil(share * len(channels)) for share in (1, 0.5, LEAST_READ_SHARE)}
    rows, outcomes = [], list[Outcome]()
    for count in sorted(counts, reverse=True):
        is_kept = np.isin(np.arange(len(channels)), spread_over_scalp(places, count))
        outcomes.append(score_system(_zero_others(is_kept, embedder), target, sample, training)[0])
        score = estimate_metrics(outcomes[-1], settings.resamples).get(target.headline)
        change = estimate_difference(outcomes[-1], outcomes[0], target.headline, settings.resamples)
        if not (score and change):
            return []
        kept = np.array(channels)[is_kept].tolist()
        rows.append(CapScore(channels=kept, score=score, change=change))
    return rows


def _zero_others(is_kept: Array, embedder: Embedder) -> System:
    def embed(signals: Array) -> Array:
        return embedder.embed(signals * is_kept[:, None])

    return System.from_network(embed, embedder.config.channels, embedder.decision)
