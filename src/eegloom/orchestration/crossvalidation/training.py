"""Training a model outside the pipeline, with the functions that the stages call."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from eegloom.audit.audit import audit
from eegloom.corpus.build.assembly import build_corpus
from eegloom.corpus.regroup import Splits
from eegloom.corpus.settings import DataSettings
from eegloom.corpus.splitting.assignment import SPLITS_FILE
from eegloom.corpus.store import Corpus
from eegloom.embedder.network import Embedder
from eegloom.embedder.train import train_embedder
from eegloom.encoder.network import Encoder
from eegloom.encoder.pretrain import new_encoder, pretrain_encoder
from eegloom.orchestration.stage.earlier import temporary_copy
from eegloom.study.settings import Settings
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.pretrain import pretrain_tokenizer
from eegloom.training.loop import Job
from eegloom.training.task import State

CACHE = "filtered"

OpenSplits = Callable[[Path, Settings], Splits]
"""Gives the splits of the fold in a folder, under some settings."""


class Pretrained(NamedTuple):
    tokenizer: Tokenizer | None = None
    is_tokenizer_a_trunk: bool = False
    encoder: Encoder | None = None


def preprocess_fold(folder: Path, settings: Settings, cache: Path | None = None) -> Splits:
    """Build the corpus of the recordings that `folder`/data lists with their splits."""
    corpus = folder / "outputs/corpus"
    (corpus / SPLITS_FILE).unlink(missing_ok=True)
    build_corpus(
        DataSettings(path=str(folder / "data"), skip_unreadable=settings.data.skip_unreadable),
        settings.preprocess,
        settings.split,
        ledger=corpus / SPLITS_FILE,
        folder=corpus,
        cache=cache or folder / "outputs" / CACHE,
        workers=settings.runtime.workers,
        signal_columns=(*settings.tokenizer.validation_groups, *settings.encoder.validation_groups),
    )
    return Splits.open(corpus)


def list_pretrained(settings: Settings) -> set[str]:
    """Return the sections of the pretraining stages whose results the embedder would use."""
    embedder, encoder = settings.embedder, settings.encoder
    uses_encoder = embedder.may_use_encoder and encoder.is_wanted
    needs_tokens = uses_encoder and encoder.is_trained and encoder.token_weight
    sections = {"tokenizer", "audit"} if embedder.may_use_tokenizer or needs_tokens else set()
    return sections | {"encoder"} if uses_encoder else sections


def pretrain(training: Corpus, validation: Corpus, settings: Settings, job: Job) -> Pretrained:
    """Pretrain only the networks that the embedder uses."""
    sections, chosen = list_pretrained(settings), settings.embedder
    if not sections:
        return Pretrained()
    signals = Corpus.open_signals(training.folder), Corpus.open_signals(validation.folder)
    tokenizer, is_trunk, encoder = None, False, None
    if "tokenizer" in sections:
        with temporary_copy("tokenizer", settings.tokenizer.earlier) as folder:
            earlier = Tokenizer.load(folder) if folder else None
        tokenizer, _ = pretrain_tokenizer(
            *signals, settings.tokenizer, job.within("tokenizer"), earlier
        )
        verdict = audit(tokenizer, training, validation, settings.audit).verdict
        is_trunk = chosen.may_use_tokenizer and verdict.permits_trunk(
            is_required="tokenizer" in chosen.trunks,
            allow_collapsed=chosen.allow_collapsed_codebook,
        )
    if "encoder" in sections:
        with temporary_copy("encoder", settings.encoder.earlier) as folder:
            encoder = Encoder.load(folder) if folder else None
        if settings.encoder.is_trained:
            if settings.encoder.token_weight:
                allowed = settings.encoder.allow_collapsed_codebook
                verdict.enforce("encoder", allow_collapsed=allowed)
            encoder, _ = pretrain_encoder(
                *signals, tokenizer, settings.encoder, job.within("encoder"), encoder
            )
    return Pretrained(tokenizer, is_trunk, encoder)


def train_on(
    training: Corpus, validation: Corpus, pretrained: Pretrained, settings: Settings, job: Job
) -> tuple[Embedder, State]:
    chosen, encoder = settings.embedder, pretrained.encoder
    if not encoder and "encoder" in chosen.trunks and not chosen.pretrained:
        encoder = new_encoder(training, settings.encoder)
    trunk = pretrained.tokenizer if pretrained.is_tokenizer_a_trunk else None
    return train_embedder(training, validation, trunk, chosen, job, encoder=encoder)
