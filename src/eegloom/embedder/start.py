"""The embedder that training starts from: its channels chosen, and its closed forms fitted."""

from typing import Any

import numpy as np
import torch

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.core.provenance import Provenance
from eegloom.core.section import validate_settings
from eegloom.corpus.provenance import training_provenance
from eegloom.corpus.repair import channel_covariance
from eegloom.corpus.resemblance import fit_profile
from eegloom.corpus.store import Corpus
from eegloom.embedder.channels import choose_channels, commonest_names
from eegloom.embedder.config import EmbedderConfig
from eegloom.embedder.fitting import SAMPLE_WINDOWS, fit_trunks
from eegloom.embedder.network import Embedder
from eegloom.embedder.selection import WindowLimits, WindowSelector, labelled_windows
from eegloom.embedder.settings import EmbedderSettings, TrunkSizes
from eegloom.embedder.trunks import CustomTrunks, TrunkConfig
from eegloom.embedder.trunks.choice import choose_trunks, suited_trunks
from eegloom.embedder.trunks.tokenizer import EncoderConfig, TokenizerEncoder
from eegloom.targets import TARGETS, infer_kind
from eegloom.targets.base import are_time_locked
from eegloom.targets.classes import has_rare_events
from eegloom.tokenizer.network import Tokenizer


def settle_choices(
    settings: EmbedderSettings, training: Corpus, *, has_custom_loss: bool = False
) -> EmbedderSettings:
    """Return the settings with the target and `best_by` that `auto` stands for."""
    kind = settings.target
    if kind == "auto":
        kind = infer_kind(settings.label, labelled_windows(training, settings.label))
        log.info(
            "The label '%s' is taken as a target of %s. embedder.target can say otherwise.",
            settings.label,
            kind,
        )
    changes: dict[str, Any] = {"target": kind}
    if settings.best_by == "auto":
        changes["best_by"] = TARGETS[kind].best_by
    if "auto" in settings.trunks and (settings.tunes_metric_learning or has_custom_loss):
        changes["trunks"] = (*settings.trunks, "time", "spectrum")
    return validate_settings(EmbedderSettings, dict(settings) | changes, "embedder")


def new_embedder(
    training: Corpus,
    validation: Corpus,
    tokenizer: Tokenizer | None,
    settings: EmbedderSettings,
    custom_trunks: CustomTrunks,
) -> Embedder:
    """Build and fit it, for settings from `settle_choices`."""
    label, kind = settings.label, settings.possible_kinds[0]
    labelled = labelled_windows(training, label)
    channels = choose_channels([labelled.entries[n] for n in np.unique(labelled.table["entry"])])
    limits = WindowLimits(
        whitening_windows=settings.whitening_windows,
        validation_windows=settings.validation_windows,
        windows_per_person=settings.windows_per_person,
    )
    windows = WindowSelector(label, channels, limits).for_training(training)
    target, time_locked = TARGETS[kind](label), are_time_locked(label, training.settings.window_s)
    suited = suited_trunks(kind, time_locked=time_locked, has_tokenizer=tokenizer is not None)
    names = choose_trunks(
        settings.trunks,
        suited=[name for name in suited if name not in custom_trunks],
        phase=settings.phase,
        channels=len(channels),
    )
    if kind == "identity" and "compact" in names:
        raise EegloomError(
            "embedder.trunks names compact, which learns classes or a value, and not an identity."
        )
    provenance, encoder = training_provenance(training, validation), None
    if tokenizer and "tokenizer" in names:
        tokenizer.config.check_signals(training.settings)
        encoder = EncoderConfig(
            tokenizer=tokenizer.config.model_copy(update={"provenance": Provenance()}),
            recorded_names=commonest_names(training.entries, channels),
        )
        if settings.pretrained:
            provenance |= tokenizer.config.provenance
    trunks = TrunkConfig(
        names=names,
        custom=tuple(custom_trunks),
        encoder=encoder,
        outputs=target.count_outputs(windows),
        time_locked=time_locked,
        **{name: getattr(settings, name) for name in TrunkSizes.model_fields},
    )
    sample = windows.at_most(SAMPLE_WINDOWS)
    config = EmbedderConfig(
        preprocess=training.settings,
        channels=channels,
        positions=training.electrode_positions(channels),
        trunks=trunks,
        target_kind=kind,
        label=label,
        enrol_by=settings.enrol_by,
        classes=len(set(target.strata(windows))),
        rare_events=has_rare_events(windows, label),
        readout=target.readout,
        limits=limits,
        profile=fit_profile(sample.batches(channels), sample.table["entry"], training.settings),
        provenance=provenance,
    )

    embedder = Embedder(config, custom_trunks)
    for trunk in embedder.trunks.values():
        if isinstance(trunk, TokenizerEncoder) and tokenizer and settings.pretrained:
            trunk.encoder.load_state_dict(tokenizer.encoder.state_dict())
    fit_trunks(embedder.trunks, embedder.trunks, sample)
    embedder.covariance.copy_(torch.from_numpy(channel_covariance(sample.batches(channels))))
    return embedder
