"""The audit's verdict, which the stages that use the tokenizer obey."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from eegloom.audit.settings import AuditSettings
from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import EegloomError, bullet_list
from eegloom.core.provenance import Provenance
from eegloom.core.storage import Stored
from eegloom.metrics import perplexity

_MAX_ERROR_RATIO = 2  # To k-means. A short pretraining already reaches about 1.

_ADVICE = (
    "Raise tokenizer.steps, lower tokenizer.codes or tokenizer.code_width, or keep "
    "tokenizer.revive_below above 0."
)
_ALTERNATIVES = {
    "embedder": "leave tokenizer out of embedder.trunks",
    "encoder": "set encoder.token_weight to 0",
}


class Verdict(Stored):
    """Whether a codebook has collapsed onto a few codes, and why."""

    FORMAT: ClassVar[str] = "verdict"

    collapsed: bool
    reasons: tuple[str, ...]
    simulated: bool

    def enforce(self, section: str = "embedder", *, allow_collapsed: bool) -> None:
        """Refuse a collapsed codebook for the embedder or the encoder, or warn if it is allowed."""
        if not self.collapsed:
            return
        message = f"{bullet_list('The codebook has collapsed:', self.reasons)}\n{_ADVICE}"
        if not allow_collapsed:
            raise EegloomError(
                f"{message} To train on it anyway, set {section}.allow_collapsed_codebook to "
                f"true. To do without it, {_ALTERNATIVES[section]}."
            )
        log.warning(message)

    def permits_trunk(self, *, is_required: bool, allow_collapsed: bool) -> bool:
        """Return whether the tokenizer may be a trunk. Raise if it is required but refused."""
        self.enforce(allow_collapsed=allow_collapsed or not is_required)
        if self.collapsed and not allow_collapsed:
            log.warning(
                "The embedder does without the tokenizer trunk. To train on it anyway, set "
                "embedder.allow_collapsed_codebook to true."
            )
        return allow_collapsed or not self.collapsed


def is_undertrained(errors: Mapping[str, float]) -> bool:
    """Return whether the tokens keep too little of the spectrum, by `sample_error`.

    Undertraining stops no stage. Evenly used codes are still targets for the encoder, and the
    readout weighs the tokenizer trunk by its held-out score.
    """
    return errors["tokenizer"] >= min(errors["mean_spectrum"], _MAX_ERROR_RATIO * errors["kmeans"])


def judge(counts: Array, settings: AuditSettings, provenance: Provenance) -> Verdict:
    """Decide from the (code,) counts whether a codebook has collapsed.

    The counts are compared with as many tokens drawn evenly, since a few tokens cannot use every
    code however healthy the codebook is.
    """
    even = np.random.default_rng(0).multinomial(counts.sum(), np.full(len(counts), 1 / len(counts)))
    checks: dict[str, tuple[float, float, float]] = {
        "Codes used": ((counts > 0).sum(), (even > 0).sum(), settings.min_used_share),
        "Perplexity": (perplexity(counts), perplexity(even), settings.min_perplexity_share),
    }
    reasons = tuple(
        f"{name}: {measured:.0f}. Even use of {len(counts)} codes by {counts.sum()} patches gives "
        f"about {reachable:.0f}, and the limit is {share:.0%} of that."
        for name, (measured, reachable, share) in checks.items()
        if measured < share * reachable
    )
    return Verdict(collapsed=bool(reasons), reasons=reasons, simulated=provenance.simulated)
