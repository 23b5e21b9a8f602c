"""The embedder that training starts from: its channels chosen, and its closed forms fitted."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.core.provenance import Provenance
from eegloom.core.section import validate_settings
from eegloom.corpus.provenance import training_provenance
from eegloom.corpus.store import Corpus
from eegloom.embedder.channels import check_named_channels, choose_channels, commonest_names
from eegloom.embedder.config import EmbedderConfig
from eegloom.embedder.fitting.selection import WindowLimits, WindowSelector, labelled_windows
from eegloom.embedder.fitting.trunks import SAMPLE_WINDOWS, fit_trunks
from eegloom.embedder.foreign.settings import SettledNetwork
from eegloom.embedder.foreign.settle import settle_network
from eegloom.embedder.foreign.weights import load_foreign_weights
from eegloom.embedder.network import Embedder
from eegloom.embedder.settings import EmbedderSettings, TrunkSizes
from eegloom.embedder.trunks import CustomTrunks, TrunkConfig, Trunks
from eegloom.embedder.trunks.choice import check_trunk_names, choose_trunks
from eegloom.embedder.trunks.encoder import EncoderTrunk, EncoderTrunkConfig
from eegloom.embedder.trunks.tokenizer import TokenizerEncoder, TokenizerTrunkConfig
from eegloom.encoder.network import Encoder
from eegloom.nn.signal import describe_signal
from eegloom.preprocessing.quality.imputation import band_covariances
from eegloom.preprocessing.quality.interpolation import channel_covariance
from eegloom.preprocessing.quality.limits import QualityLimits
from eegloom.preprocessing.quality.resemblance import fit_profile
from eegloom.targets import TARGETS, infer_kind
from eegloom.targets.base import are_time_locked, belongs_to
from eegloom.targets.classes.sleep import are_sleep_stages
from eegloom.targets.classes.target import has_rare_events
from eegloom.tokenizer.network import Tokenizer

_QUICK_SAMPLE = 250
_FEWEST_STEPS, _MOST_STEPS = 400, 1200
_BEST_EPOCHS = 100


def settle_choices(
    settings: EmbedderSettings, training: Corpus, *, has_custom_loss: bool = False
) -> EmbedderSettings:
    """Return the settings with the target, the steps and `best_by` that were left open."""
    kind, labelled = settings.target, labelled_windows(training, settings.label)
    if kind == "auto":
        kind = infer_kind(settings.label, labelled)
        log.info(
            "The label '%s' is taken as a target of %s. embedder.target can say otherwise.",
            settings.label,
            kind,
        )
    changes: dict[str, Any] = {"target": kind}
    if settings.best_by == "auto":
        changes["best_by"] = TARGETS[kind].best_by
    if settings.neighbours == "auto":
        classes, window_s = labelled.distinct(settings.label), training.settings.window_s
        changes["neighbours"] = kind == "classes" and are_sleep_stages(classes, window_s)
    if settings.steps is None:
        changes["steps"] = _FEWEST_STEPS
        if settings.effort == "best":
            batches = len(labelled) / settings.batch_size
            changes["steps"] = min(max(round(_BEST_EPOCHS * batches), _FEWEST_STEPS), _MOST_STEPS)
    if settings.effort == "quick" and not TARGETS[kind].trains_on_labels:
        changes |= {"steps": 0, "epochs": None}
    if "auto" in settings.trunks and (settings.tunes_metric_learning or has_custom_loss):
        changes["trunks"] = (*settings.trunks, "time", "spectrum")
    return validate_settings(EmbedderSettings, dict(settings) | changes, "embedder")


def new_embedder(
    training: Corpus,
    validation: Corpus,
    tokenizer: Tokenizer | None,
    settings: EmbedderSettings,
    custom_trunks: CustomTrunks,
    encoder: Encoder | None = None,
) -> Embedder:
    """Build an embedder and fit its closed-form parts, for settings from `settle_choices`."""
    label, kind = settings.label, settings.possible_kinds[0]
    labelled = labelled_windows(training, label)
    channels = choose_channels([labelled.entries[n] for n in np.unique(labelled.table["entry"])])
    check_named_channels(channels, training.settings)
    limits = WindowLimits(**settings.model_dump(include=set(WindowLimits.model_fields)))
    target = TARGETS[kind](label)
    windows = WindowSelector(target, channels, limits).for_training(training)
    inputs = training.settings.without_eye_channels(channels)
    trunks = _configure_trunks(windows, inputs, settings, custom_trunks, tokenizer, encoder)
    provenance = training_provenance(training, validation)
    for network, is_used in ((tokenizer, trunks.tokenizer), (encoder, trunks.encoder)):
        if network and is_used and settings.pretrained:
            provenance |= network.config.provenance
    size = _QUICK_SAMPLE if settings.effort == "quick" else SAMPLE_WINDOWS
    sample = target.sample(windows, size, keeps_labels=False)
    quality = QualityLimits.fit(sample.batches(channels), training.settings)
    config = EmbedderConfig(
        preprocess=training.settings,
        channels=channels,
        positions=training.electrode_positions(channels),
        trunks=trunks,
        target_kind=kind,
        label=label,
        enrol_by=settings.enrol_by,
        detection=settings.detection,
        classes=len(np.unique(target.strata(windows))),
        rare_events=has_rare_events(windows, label),
        label_is_personal=belongs_to(windows, label, "subject"),
        readout=target.choose_readout(windows, settings.effort),
        has_band_covariances=True,
        limits=limits,
        profile=fit_profile(sample.batches(channels), sample.table["entry"], training.settings),
        quality=quality.sparing(np.isin(channels, training.settings.other_channels)),
        provenance=provenance,
    )

    embedder = Embedder(config, custom_trunks)
    if settings.pretrained:
        _load_pretrained(embedder.trunks, trunks, tokenizer, encoder)
    embedder.covariance.copy_(torch.from_numpy(channel_covariance(sample.batches(channels))))
    by_band = band_covariances(sample.batches(channels), training.settings.rate_hz)
    embedder.band_covariances.copy_(torch.from_numpy(by_band))
    repaired = replace(sample, covariance=embedder.covariance.numpy())
    embedder.cleaner.fit(repaired.batches(channels))
    cleaning = embedder.cleaner.for_arrays()
    fitted = replace(repaired, cleaning=cleaning) if cleaning else sample
    fit_trunks(embedder.trunks, embedder.trunks, fitted)
    return embedder


def _configure_trunks(
    windows: Corpus,
    channels: tuple[str, ...],
    settings: EmbedderSettings,
    custom_trunks: CustomTrunks,
    tokenizer: Tokenizer | None,
    encoder: Encoder | None,
) -> TrunkConfig:
    target = TARGETS[settings.possible_kinds[0]](settings.label)
    time_locked = are_time_locked(target.label, windows.settings)
    suited = target.choose_trunks(settings.effort, time_locked=time_locked)
    suited = [name for name in suited if tokenizer or name != "tokenizer"]
    if encoder:
        suited.append("encoder")
    check_trunk_names(settings.trunks, settings.networks)
    names = choose_trunks(
        settings.trunks,
        suited=[name for name in suited if name not in custom_trunks],
        phase=settings.phase,
        channels=len(channels),
    )
    if "compact" in names and not target.trains_on_labels:
        raise EegloomError(
            "embedder.trunks names compact, which learns classes or a value, and not an identity."
        )
    of_tokenizer = of_encoder = None
    if tokenizer and "tokenizer" in names:
        tokenizer.config.check_signals(windows.settings)
        of_tokenizer = TokenizerTrunkConfig(
            tokenizer=tokenizer.config.model_copy(update={"provenance": Provenance()}),
            recorded_names=commonest_names(windows.entries, channels),
        )
    if encoder and "encoder" in names:
        encoder.config.warn_of_other_signals(windows.settings)
        of_encoder = EncoderTrunkConfig(
            network=encoder.config.model_copy(update={"provenance": Provenance()}),
            frozen=settings.is_frozen("encoder"),
        )
    return TrunkConfig(
        names=names,
        custom=tuple(custom_trunks),
        tokenizer=of_tokenizer,
        encoder=of_encoder,
        networks=_settle_networks(settings, windows, channels),
        network_outputs=target.count_network_outputs(windows),
        outputs=target.count_outputs(windows),
        time_locked=time_locked,
        **{name: getattr(settings, name) for name in TrunkSizes.model_fields},
    )


def _settle_networks(
    settings: EmbedderSettings, windows: Corpus, channels: tuple[str, ...]
) -> dict[str, SettledNetwork]:
    signal = describe_signal(windows.settings, channels, windows.electrode_positions(channels))
    networks = {}
    for name, network in settings.chosen_networks.items():
        frozen = network.is_frozen or settings.is_frozen(name)
        with prefix_errors(f"The network '{name}'"):
            networks[name] = settle_network(network.model_copy(update={"frozen": frozen}), signal)
    return networks


def _load_pretrained(
    trunks: Trunks, config: TrunkConfig, tokenizer: Tokenizer | None, encoder: Encoder | None
) -> None:
    for trunk in trunks.values():
        if isinstance(trunk, TokenizerEncoder) and tokenizer:
            trunk.encoder.load_state_dict(tokenizer.encoder.state_dict())
    for name, backbone in trunks.backbones().items():
        if isinstance(backbone, EncoderTrunk) and encoder:
            backbone.body.load_state_dict(encoder.state_dict())
            backbone.is_pretrained = True
        elif name in config.networks and config.networks[name].weights:
            load_foreign_weights(backbone, config.networks[name])
            backbone.is_pretrained = True
