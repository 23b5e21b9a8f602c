"""The audit_codebook stage. Counts cover every validation patch; the rest, an even sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from eegloom.audit.fidelity import fidelity, fit_baselines
from eegloom.audit.meaning import coded_patches, near_duplicates, revealed
from eegloom.audit.pictures import code_usage, commonest_codes, reconstructions
from eegloom.audit.settings import AuditSettings
from eegloom.audit.verdict import Verdict, judge
from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.corpus.store import Corpus
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.reconstruction import Reconstruction, reconstruct, usage_figures


@dataclass(frozen=True)
class Audit:
    verdict: Verdict
    headline: dict[str, Any]
    details: dict[str, Any]
    counts: Array
    """(level, code)"""
    figures: dict[str, Figure]

    def tell(self) -> None:
        self.verdict.enforce(allow_collapsed=True)
        if not self.verdict.collapsed:
            usage = (self.headline[name] for name in ("used_codes", "codes", "perplexity"))
            log.info("The codebook is healthy: %d of %d codes used, perplexity %.0f.", *usage)


def audit(
    tokenizer: Tokenizer, training: Corpus, validation: Corpus, settings: AuditSettings
) -> Audit:
    """The baselines are fitted on `training`."""
    parts, baselines = validation.by_dataset(), fit_baselines(training, tokenizer.config)
    results = {name: reconstruct(tokenizer, part) for name, part in parts.items()}
    whole = Reconstruction.joined(results.values())
    sample = validation.at_most_patches(settings.patches)
    patches, counts = coded_patches(tokenizer, sample), whole.counts[0]
    kept = fidelity(tokenizer, sample, baselines)

    def of_dataset(name: str) -> dict[str, Any]:
        share = parts[name].at_most_patches(settings.patches // len(parts))
        own = kept if len(parts) == 1 else fidelity(tokenizer, share, baselines)
        return {"levels": _levels(results[name].counts), "sample": own}

    codebooks = {"level_0": tokenizer.codebook.codes.cpu().numpy()}
    if tokenizer.waveform is not None:
        codebooks["further_levels"] = tokenizer.waveform.array("codes")
    details = {
        "levels": _levels(whole.counts),
        "near_duplicate_codes": {name: near_duplicates(codes) for name, codes in codebooks.items()},
        "sample": kept,
        "revealed": revealed(patches, sample),
        "datasets": {name: of_dataset(name) for name in parts},
    }
    verdict = judge(counts, settings, simulated=tokenizer.config.simulated or validation.simulated)
    headline: dict[str, Any] = {
        "collapsed": verdict.collapsed,
        "patches": int(counts.sum()),
        "codes": len(counts),
        "used_codes": int((counts > 0).sum()),
        **whole.figures(),
        "sample_error": {name: own["all"] for name, own in kept["amplitude_error"].items()},
        **{name: kept[name] for name in kept.keys() & {"waveform_error"}},
        "datasets": {name: result.figures() for name, result in results.items()},
    }
    figures = {
        "usage": code_usage(counts),
        "codes": commonest_codes(patches),
        "reconstructions": reconstructions(tokenizer, validation),
    }
    return Audit(verdict, headline, details, whole.counts, figures)


def _levels(counts: Array) -> dict[str, dict[str, float]]:
    usage = {
        f"level_{n}": usage_figures(own) | {"patches": int(own.sum())}
        for n, own in enumerate(counts)
    }
    return {
        name: own | {"bits_used": float(np.log2(own["perplexity"]))} for name, own in usage.items()
    }
