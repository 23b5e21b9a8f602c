"""What went into a corpus, and what was lost on the way."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from eegloom import plots
from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import format_count
from eegloom.core.findings import Findings
from eegloom.corpus.build import Build
from eegloom.corpus.provenance import data_provenance
from eegloom.corpus.store import Corpus

_MAX_CLASSES = 20
_LISTED_FILES = 3


def review_build(build: Build) -> Findings:
    """Log what went into the corpus and what was lost, and return it as the stage's findings."""
    held_out, counts, lost = build.corpora["train"].held_out, sizes(build), losses(build)
    tell(counts, lost, held_out)
    return Findings(
        data_provenance(*build.corpora.values()),
        metrics={"held_out": held_out} | counts,
        documents={"quality.json": lost},
        figures={"spectra.png": plots.spectra(mean_spectra(build))},
    )


def sizes(build: Build) -> dict[str, Any]:
    """For each split, and for each dataset within them."""
    figures: dict[str, Any] = {split: _sizes(corpus) for split, corpus in build.corpora.items()}
    datasets: dict[str, dict[str, Any]] = defaultdict(dict)
    for split, corpus in build.corpora.items():
        for name, part in corpus.by_dataset().items():
            datasets[name][split] = _sizes(part)
    return figures | {"skipped_files": len(build.skipped), "datasets": datasets}


def losses(build: Build) -> dict[str, Any]:
    dropped: dict[str, Counter[str]] = defaultdict(Counter)
    warned = defaultdict(list)
    for item in build.included:
        facts = item.prepared.facts
        dropped[item.row.dataset].update(f"{label}: {why}" for label, why in facts.dropped.items())
        for warning in facts.warnings:
            warned[warning].append(item.row.path)
    return {
        "skipped_files": build.skipped,
        "dropped_channels": dropped,
        "warnings": warned,
        "classes": _class_losses(build),
    }


def mean_spectra(build: Build) -> dict[str, Array]:
    """Each dataset's geometric mean, as (before and after, hertz). NaN where no file reaches."""
    logs = defaultdict(list)
    for item in build.included:
        logs[item.row.dataset or "unnamed"].append(np.log(item.prepared.spectra + 1e-12))
    return {
        name: np.exp(np.ma.masked_invalid(own).mean(0).filled(np.nan)) for name, own in logs.items()
    }


def tell(figures: dict[str, Any], lost: dict[str, Any], held_out: str) -> None:
    log.info("Held out by %s.", held_out)
    for dataset, splits in figures["datasets"].items():
        for split, own in splits.items():
            who = format_count(own["people"], "person", "people")
            counts = (own[name] for name in ("hours", "windows", "clean_windows"))
            log.info("  %s, %s: %s, %.2f h, %d windows (%d clean)", dataset, split, who, *counts)
    for dataset, dropped in lost["dropped_channels"].items():
        if dropped:
            log.info("Channels left out of %s: %.400s", dataset or "the data", "; ".join(dropped))
    for warning, paths in lost["warnings"].items():
        more = f" and {len(paths) - _LISTED_FILES} more" if len(paths) > _LISTED_FILES else ""
        log.warning("%s%s: %s.", ", ".join(paths[:_LISTED_FILES]), more, warning)
    for column, classes in lost["classes"].items():
        shares = {name: 1 - own["usable"] / own["found"] for name, own in classes.items()}
        if max(shares.values()) > 0.05:
            listed = ", ".join(f"{share:.0%} of {name}" for name, share in shares.items())
            log.warning("Windows of %s that are unfit for training: %s.", column, listed)


def _sizes(corpus: Corpus) -> dict[str, float]:
    return {
        "people": len(set(corpus.labels("subject"))),
        "recordings": len(np.unique(corpus.table["entry"])),
        "hours": corpus.hours,
        "windows": len(corpus),
        "clean_windows": int(corpus.clean.sum()),
        "usable_windows": len(corpus.usable()),
    }


def _class_losses(build: Build) -> dict[str, dict[str, Counter[str]]]:
    """Rejection that takes more of one class than of another biases a score."""
    counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    limit = build.corpora["train"].settings.max_flagged_share
    for item in build.included:
        table, facts = item.prepared.table, item.prepared.facts
        groups = [(column, name, -1, None) for column, name in item.row.labels.items()]
        groups_at_events = [
            ("event", name, n, facts.trials[name]) for n, name in enumerate(facts.classes)
        ]
        for column, name, number, found in (*groups, *groups_at_events):
            flagged = table["flagged"][table["event"] == number]
            kept = {"usable": int((flagged <= limit).sum()), "clean": int((flagged == 0).sum())}
            counts[column][name].update(kept, found=found or len(flagged))
    return {column: classes for column, classes in counts.items() if len(classes) <= _MAX_CLASSES}
