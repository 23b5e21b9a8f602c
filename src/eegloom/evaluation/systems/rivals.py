"""Systems that `train_embedder` trains like the model: its twin, EEGNet, third-party networks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from eegloom.core.console import log, warnings_only
from eegloom.core.errors import EegloomError, prefix_errors
from eegloom.corpus.store import Corpus
from eegloom.embedder.foreign.build import find_class
from eegloom.embedder.foreign.settings import NetworkSettings
from eegloom.embedder.network import Embedder
from eegloom.embedder.settings import EmbedderSettings
from eegloom.embedder.train import CustomParts, train_embedder
from eegloom.encoder.pretrain import new_encoder
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.systems.baselines import on_equal_terms
from eegloom.evaluation.systems.names import RIVAL_PREFIX, TWIN
from eegloom.evaluation.systems.scoring import System
from eegloom.targets.events.settings import CommandSettings
from eegloom.tokenizer.network import Tokenizer
from eegloom.training.hardware import device_of
from eegloom.training.loop import Job
from eegloom.training.settings import RuntimeSettings

_RIVAL_VALIDATIONS = 4
_EEGNET = NetworkSettings(braindecode="EEGNet", rate_hz=100, learning_rate=0.01)
"""Lawhern et al. (2018), Journal of Neural Engineering 15:056013."""
# Scaling each channel by itself helps with rhythms, but costs a short evoked response its size.
_FOR_SHORT_WINDOWS = {"high_pass_hz": 0.5, "normalisation": "z_score"}
_FOR_LONG_WINDOWS = {"high_pass_hz": 1, "normalisation": "percentile"}


@dataclass(frozen=True)
class Recipe:
    """How a model's embedder was trained, so that others can be trained in the same way."""

    settings: EmbedderSettings
    seed: int = 0


def train_rivals(
    embedder: Embedder,
    training: Corpus,
    validation: Corpus,
    recipe: Recipe | None,
    settings: EvaluationSettings,
) -> Iterator[tuple[str, System]]:
    """Train and yield each system with its name. Without the model's recipe, only EEGNet trains."""
    config, device = embedder.config, device_of(embedder)
    runtime = RuntimeSettings.model_validate({"device": device.type})

    def train(
        chosen: EmbedderSettings, seed: int = 0, tokenizer: Tokenizer | None = None, **parts: Any
    ) -> System:
        chosen = chosen.model_copy(update={"int8": False, "commands": CommandSettings()})
        with warnings_only():
            job = Job(seed=seed, runtime=runtime)
            rival, _ = train_embedder(training, validation, tokenizer, chosen, job, **parts)
        return on_equal_terms(embedder, rival.to(device).embed, rival.decision)

    if config.target.trains_on_labels and settings.eegnet_steps and _is_installed(_EEGNET):
        log.info("Training EEGNet, which may take minutes. evaluation.eegnet_steps=0 skips it.")
        task = {"label": config.label, "target": config.target_kind, **dict(config.limits)}
        task["detection"] = config.detection
        defaults = EmbedderSettings().model_copy(update=task)
        eegnet = describe_eegnet(config.signal.seconds)
        yield "eegnet", train(_for_one_network(defaults, "eegnet", eegnet, settings.eegnet_steps))
    if not recipe:
        return
    if _wants_twin(embedder, recipe.settings, settings):
        log.info("Training the model's twin from random weights.")
        tokenizer, encoder = config.trunks.tokenizer, config.trunks.encoder
        twin = train(
            recipe.settings.model_copy(update={"pretrained": False}),
            recipe.seed,
            tokenizer=Tokenizer(tokenizer.tokenizer) if tokenizer else None,
            encoder=new_encoder(training, encoder.network.shape) if encoder else None,
            custom=CustomParts(embedder.custom_trunks),
        )
        yield TWIN, twin
    for name, network in settings.rivals.items():
        log.info("Training the rival %s.", name)
        with prefix_errors("evaluation.rivals"):
            chosen = _for_one_network(recipe.settings, name, network, settings.rival_steps)
            system = train(chosen, recipe.seed)
        yield RIVAL_PREFIX + name, system


def describe_eegnet(window_s: float) -> NetworkSettings:
    return _EEGNET.model_copy(update=_FOR_SHORT_WINDOWS if window_s < 2 else _FOR_LONG_WINDOWS)


def _for_one_network(
    settings: EmbedderSettings, name: str, network: NetworkSettings, steps: int
) -> EmbedderSettings:
    changes = {
        "trunks": (name,),
        "networks": {name: network},
        "pretrained": True,
        "parts": {},
        "steps": steps,
        "epochs": None,
        "patience": None,
        "validate_every": max(1, steps // _RIVAL_VALIDATIONS),
    }
    return settings.model_copy(update=changes)


def _is_installed(network: NetworkSettings) -> bool:
    try:
        find_class(network)
    except EegloomError as error:
        log.info("%s is no baseline here. %.200s", network.braindecode, error)
        return False
    return True


def _wants_twin(
    embedder: Embedder, trained: EmbedderSettings, settings: EvaluationSettings
) -> bool:
    trunks = embedder.config.trunks
    if not (settings.twin and trained.pretrained):
        return False
    has_backbone = bool(trunks.encoder) or any(n.weights for n in trunks.networks.values())
    return has_backbone or (settings.twin != "auto" and bool(trunks.tokenizer))
