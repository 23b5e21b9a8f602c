"""The embedder that training starts from: its channels chosen, and its closed forms fitted."""

import torch

from eegloom.core.provenance import Provenance
from eegloom.corpus.provenance import training_provenance
from eegloom.corpus.repair import channel_covariance
from eegloom.corpus.store import Corpus
from eegloom.embedder.channels import choose_channels, commonest_names
from eegloom.embedder.config import EmbedderConfig
from eegloom.embedder.fitting import SAMPLE_WINDOWS, fit_trunks
from eegloom.embedder.network import Embedder
from eegloom.embedder.selection import WindowLimits, WindowSelector, labelled_recordings
from eegloom.embedder.settings import EmbedderSettings, TrunkSizes
from eegloom.embedder.trunks import CustomTrunks, TrunkConfig, choose_trunks
from eegloom.embedder.trunks.tokenizer import EncoderConfig, TokenizerEncoder
from eegloom.tokenizer.network import Tokenizer


def new_embedder(
    training: Corpus,
    validation: Corpus,
    tokenizer: Tokenizer | None,
    settings: EmbedderSettings,
    custom_trunks: CustomTrunks,
) -> Embedder:
    channels = choose_channels(labelled_recordings(training, settings.label))
    limits = WindowLimits(
        whitening_windows=settings.whitening_windows,
        validation_windows=settings.validation_windows,
        windows_per_person=settings.windows_per_person,
    )
    windows = WindowSelector(settings.label, channels, limits).for_training(training)
    provenance, encoder = training_provenance(training, validation), None
    if tokenizer and "tokenizer" in settings.trunks:
        tokenizer.config.check_signals(training.settings)
        encoder = EncoderConfig(
            tokenizer=tokenizer.config.model_copy(update={"provenance": Provenance()}),
            recorded_names=commonest_names(training.entries, channels),
        )
        if settings.pretrained:
            provenance |= tokenizer.config.provenance
    trunks = TrunkConfig(
        names=choose_trunks(settings.trunks, phase=settings.phase, channels=len(channels)),
        custom=tuple(custom_trunks),
        encoder=encoder,
        **{name: getattr(settings, name) for name in TrunkSizes.model_fields},
    )
    config = EmbedderConfig(
        preprocess=training.settings,
        channels=channels,
        positions=training.electrode_positions(channels),
        trunks=trunks,
        target_kind=settings.target_kind,
        label=settings.label,
        enrol_by=settings.enrol_by,
        classes=len(set(windows.labels(settings.label))),
        limits=limits,
        provenance=provenance,
    )

    embedder, sample = Embedder(config, custom_trunks), windows.at_most(SAMPLE_WINDOWS)
    for trunk in embedder.trunks.values():
        if isinstance(trunk, TokenizerEncoder) and tokenizer and settings.pretrained:
            trunk.encoder.load_state_dict(tokenizer.encoder.state_dict())
    fit_trunks(embedder.trunks, embedder.trunks, sample)
    embedder.covariance.copy_(torch.from_numpy(channel_covariance(sample.batches(channels))))
    return embedder
