"""The audit_codebook stage. Counts cover every validation patch; the rest, an even sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eegloom.audit.fidelity import fidelity, fit_baselines
from eegloom.audit.meaning import coded_patches, near_duplicates, revealed
from eegloom.audit.pictures import code_usage, commonest_codes, reconstructions
from eegloom.audit.settings import AuditSettings
from eegloom.audit.verdict import Verdict, judge
from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.findings import Findings
from eegloom.corpus.provenance import data_provenance
from eegloom.corpus.store import Corpus
from eegloom.tokenizer.network import Tokenizer
from eegloom.tokenizer.reconstruction import Reconstruction, reconstruct, usage_metrics


@dataclass(frozen=True)
class Audit:
    verdict: Verdict
    findings: Findings
    counts: Array
    """How many patches took each code, as (level, code)."""

    def tell(self) -> None:
        self.verdict.enforce(allow_collapsed=True)
        if not self.verdict.collapsed:
            usage = (self.findings.metrics[name] for name in ("used_codes", "codes", "perplexity"))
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
    provenance = tokenizer.config.provenance | data_provenance(validation)
    verdict = judge(counts, settings, provenance)
    headline: dict[str, Any] = {
        "collapsed": verdict.collapsed,
        "patches": int(counts.sum()),
        "codes": len(counts),
        "used_codes": int((counts > 0).sum()),
        **whole.metrics(),
        "sample_error": {name: own["all"] for name, own in kept["amplitude_error"].items()},
        **{name: kept[name] for name in kept.keys() & {"waveform_error"}},
        "datasets": {name: result.metrics() for name, result in results.items()},
    }
    figures = {
        "usage.png": code_usage(counts),
        "codes.png": commonest_codes(patches),
        "reconstructions.png": reconstructions(tokenizer, validation),
    }
    findings = Findings(provenance, headline, {"audit.json": details}, figures=figures)
    return Audit(verdict, findings, whole.counts)


def _levels(counts: Array) -> dict[str, dict[str, float]]:
    usage = {
        f"level_{n}": usage_metrics(own) | {"patches": int(own.sum())}
        for n, own in enumerate(counts)
    }
    return {
        name: own | {"bits_used": float(np.log2(own["perplexity"]))} for name, own in usage.items()
    }
