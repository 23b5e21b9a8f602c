"""The tokenizer that pretraining starts from: a new one, or an earlier one made to fit."""

from typing import Any

import torch

from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list
from eegloom.corpus.store import Corpus
from eegloom.tokenizer.config import TokenizerConfig
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.settings import TokenizerShape

_MUST_MATCH = ("rate_hz", "high_pass_hz", "low_pass_hz", "scale_uv", "scaling", "reference")


def new_tokenizer(training: Corpus, shape: TokenizerShape) -> Tokenizer:
    """With one level. The others are fitted after training."""
    values = shape.model_dump(include=set(TokenizerShape.model_fields)) | {"levels": 1}
    if shape.architecture == "labram" and shape.width != 8 * -(-training.settings.rate_hz // 8):
        raise EegloomError(
            f"LaBraM's stem makes each sample of a patch one dimension, so tokenizer.width "
            f"({shape.width}) must equal preprocess.rate_hz ({training.settings.rate_hz})."
        )
    config = TokenizerConfig(
        shape=TokenizerShape(**values),
        electrodes=(),
        preprocess=training.settings,
    )
    return Tokenizer(config.model_copy(update={"electrodes": _new_electrodes(config, training)}))


def adapted(earlier: Tokenizer, training: Corpus) -> Tokenizer:
    """With one level, this study's preprocessing, and a row of zeros for each new electrode."""
    config, theirs, ours = earlier.config, earlier.config.preprocess, training.settings
    differences = [
        f"preprocess.{name} is {getattr(ours, name)}, but it was trained with "
        f"{getattr(theirs, name)}"
        for name in _MUST_MATCH
        if getattr(ours, name) != getattr(theirs, name)
    ]
    if differences:
        heading = (
            "The tokenizer in tokenizer.from expects other signals. Give this study its values:"
        )
        raise EegloomError(bullet_list(heading, differences))
    log.info("Starting from tokenizer.from, whose shape holds: %s.", config.shape)
    return rebuild_tokenizer(
        earlier,
        levels=1,
        electrodes=config.electrodes + _new_electrodes(config, training),
        preprocess=ours,
    )


def rebuild_tokenizer(tokenizer: Tokenizer, *, levels: int, **changes: Any) -> Tokenizer:
    """The same network under a changed config. Any further levels are left to be fitted."""
    shape = tokenizer.config.shape.model_copy(update={"levels": levels})
    new = Tokenizer(tokenizer.config.model_copy(update=changes | {"shape": shape}))
    weights = new.state_dict()
    for name, old in tokenizer.state_dict().items():
        if name.endswith("electrode.weight") and "places" in name:
            weights[name] = torch.nn.functional.pad(old, (0, 0, 0, len(weights[name]) - len(old)))
        elif not name.startswith("waveform."):
            weights[name] = old
    new.load_state_dict(weights)
    return new.eval()


def _new_electrodes(config: TokenizerConfig, corpus: Corpus) -> tuple[str, ...]:
    names = {config.name_of(name) for entry in corpus.entries for name in entry.recorded_names}
    known = {name.upper() for name in config.electrodes}
    return tuple(sorted(name for name in names if name.upper() not in known))
