"""The head and the losses that train the views."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from pytorch_metric_learning import distances, losses, miners, reducers, regularizers
from torch import Tensor, nn
from torch.nn import functional as F

from eegloom.core.errors import EegloomError, suggest_spelling
from eegloom.embedder.settings import EmbedderSettings, LossSettings
from eegloom.training.hardware import in_float32

_BY_ARGUMENT = {
    "loss": losses,
    "miner": miners,
    "distance": distances,
    "reducer": reducers,
    "embedding_regularizer": regularizers,
    "weight_regularizer": regularizers,
}


class Head(nn.Module):
    """Centres and weighs each feature, then fuses the views.

    A linear layer here would learn the few training people by heart, and leave the views nothing
    to learn that holds for new ones.
    """

    def __init__(self, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.log_gains = nn.ParameterDict({name: torch.zeros(n) for name, n in widths.items()})

    def forward(self, views: Mapping[str, Tensor]) -> Tensor:
        weighed = ((v - v.mean(0)) * self.log_gains[name].exp() for name, v in views.items())
        return torch.cat([F.normalize(view) for view in weighed], dim=1)


class Objective(nn.Module):
    """The weighted losses of the settings, or a Python user's `own`, on the miner's tuples."""

    def __init__(
        self, settings: EmbedderSettings, classes: int, width: int, own: nn.Module | None = None
    ) -> None:
        super().__init__()
        sizes = {"num_classes": classes, "embedding_size": width, "descriptors_dim": width}
        self.schedules = settings.losses if own is None else {"own": LossSettings()}
        self.losses = nn.ModuleDict(
            {n: _built("loss", n, loss.arguments, sizes) for n, loss in settings.losses.items()}
            if own is None
            else {"own": own}
        )
        self.miner = None
        if settings.miner:
            self.miner = _built("miner", settings.miner, settings.miner_arguments, sizes)

    def forward(self, vectors: Tensor, labels: Tensor, progress: float) -> dict[str, Tensor]:
        with in_float32(vectors.device):
            vectors = vectors.float()
            tuples = [self.miner(vectors, labels)] if self.miner else []
            terms = {name: self._term(name, vectors, labels, *tuples) for name in self.losses}
        weighed = [self.schedules[name].at(progress) * term for name, term in terms.items()]
        # With no tuple to learn from, a loss skips its weights, and other processes would wait.
        weighed += [0 * weight.sum() for weight in self.parameters()]
        return {"loss": torch.stack(weighed).sum()} | (terms if len(terms) > 1 else {})

    def _term(self, name: str, vectors: Tensor, *others: Any) -> Tensor:
        try:
            return torch.add(0 * vectors.sum(), self.losses[name](vectors, *others)).reshape(())
        except (TypeError, ValueError, AssertionError) as error:
            if name == "own":
                raise
            raise EegloomError(
                f"embedder.losses: {name} does not take labelled vectors"
                f"{' with a miner' * bool(self.miner)} ({error}). Choose another."
            ) from error


class MaskedSupConLoss(losses.SupConLoss):  # type: ignore[misc]
    """The library's loss, by masks. Its own lists the pairs, which waits for the device."""

    def compute_loss(self, embeddings: Tensor, labels: Tensor, pairs: Any, *others: Any) -> Any:
        if pairs is not None:
            return super().compute_loss(embeddings, labels, pairs, *others)
        itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        positive = (labels[:, None] == labels) & ~itself
        similarity = self.distance(embeddings).float() / self.temperature
        log_odds = similarity.masked_fill(itself, -1e9).log_softmax(1)
        each = -(log_odds * positive).sum(1) / positive.sum(1).clamp(min=1)
        return {
            "loss": {"losses": each.mean(), "indices": None, "reduction_type": "already_reduced"}
        }

    def get_default_reducer(self) -> Any:
        return reducers.MeanReducer()


def _built(kind: str, name: str, arguments: Mapping[str, Any], sizes: Mapping[str, int]) -> Any:
    """One of the library's classes. An argument may name another, alone or with its arguments."""
    known = {n: c for n, c in vars(_BY_ARGUMENT[kind]).items() if inspect.isclass(c)}
    if name not in known:
        raise EegloomError(
            f"pytorch-metric-learning has no {kind} '{name}'. {suggest_spelling(name, known)}"
        )
    chosen = known[name]
    if name == "SupConLoss" and arguments.keys() <= {"temperature"}:
        chosen = MaskedSupConLoss
    takes = {
        p
        for base in chosen.__mro__
        for p in inspect.signature(vars(base).get("__init__", lambda: None)).parameters
    }
    values: dict[str, Any] = {key: size for key, size in sizes.items() if key in takes}
    try:
        for key, value in arguments.items():
            if key not in takes:
                advice = suggest_spelling(key, takes - {"self", "args", "kwargs"})
                raise EegloomError(f"The {kind} {name} has no argument '{key}'. {advice}")
            if key in _BY_ARGUMENT and value:
                ((inner, its),) = ({value: {}} if isinstance(value, str) else value).items()
                value = _built(key, inner, its, sizes)
            values[key] = value
        return chosen(**values)
    except (TypeError, ValueError, AssertionError, AttributeError) as error:
        raise EegloomError(
            f"The {kind} {name} does not work with the arguments {dict(arguments)}: {error}"
        ) from error
