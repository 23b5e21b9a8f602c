"""What went into a corpus, and what was lost on the way."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from eegloom import plots
from eegloom.core.arrays import Array
from eegloom.core.console import log
from eegloom.core.errors import format_count, format_list
from eegloom.core.findings import Findings
from eegloom.corpus.build.assembly import Build
from eegloom.corpus.provenance import data_provenance
from eegloom.corpus.store import EVENT, Corpus

_MAX_CLASSES = 20
_LISTED_FILES = 3
_NOTABLE_LOSS = 0.05


def review_build(build: Build) -> Findings:
    """Log what went into the corpus and what was lost, and return it as the stage's findings."""
    held_out, counts, lost = build.corpora["train"].held_out, sizes(build), losses(build)
    _log_sizes(counts, held_out)
    _log_losses(lost)
    return Findings(
        data_provenance(*build.corpora.values()),
        metrics={"held_out": held_out} | counts,
        documents={"quality.json": lost},
        figures={"spectra.png": plots.plot_spectra(_mean_spectra(build))},
    )


def sizes(build: Build) -> dict[str, Any]:
    """Count the people, recordings, hours and windows of each split, in all and by dataset."""
    totals: dict[str, Any] = {}
    datasets: dict[str, dict[str, Any]] = defaultdict(dict)
    for split, corpus in build.corpora.items():
        totals[split] = _count(corpus)
        for name, subset in corpus.by_dataset().items():
            datasets[name][split] = _count(subset)
    return totals | {
        "skipped_files": len(build.skipped),
        "excluded_files": len(build.excluded),
        "datasets": datasets,
    }


def losses(build: Build) -> dict[str, Any]:
    """Gather the skipped files, the dropped channels, the warnings and each class's losses."""
    dropped: dict[str, Counter[str]] = defaultdict(Counter)
    warned_files = defaultdict(list)
    for recording in build.included:
        row, summary = recording.row, recording.filtered.summary
        dropped[row.dataset].update(f"{label}: {why}" for label, why in summary.dropped.items())
        for warning in summary.warnings + recording.tables.warnings:
            warned_files[warning].append(row.path)
    return {
        "skipped_files": build.skipped,
        "excluded_files": build.excluded,
        "dropped_channels": dropped,
        "warnings": warned_files,
        "classes": _count_by_class(build),
    }


def _mean_spectra(build: Build) -> dict[str, Array]:
    """Return each dataset's geometric mean spectrum before and after filtering, as (2, hertz).

    It is NaN at frequencies that no recording reaches.
    """
    log_spectra = defaultdict(list)
    for recording in build.included:
        dataset = recording.row.dataset or "unnamed"
        log_spectra[dataset].append(np.log(recording.filtered.spectra + 1e-12))
    return {
        dataset: np.exp(np.ma.masked_invalid(spectra).mean(0).filled(np.nan))
        for dataset, spectra in log_spectra.items()
    }


def _log_sizes(counts: dict[str, Any], held_out: str) -> None:
    log.info("Held out by %s.", held_out)
    for dataset, splits in counts["datasets"].items():
        for split, size in splits.items():
            people = format_count(size["people"], "person", "people")
            windows = f"{size['windows']} windows ({size['clean_windows']} clean)"
            trials = f", {size['trials']} trials" if size["trials"] else ""
            log.info(f"  {dataset}, {split}: {people}, {size['hours']:.2f} h, {windows}{trials}")


def _log_losses(lost: dict[str, Any]) -> None:
    for dataset, dropped in lost["dropped_channels"].items():
        if dropped:
            log.info("Channels left out of %s: %.400s", dataset or "the data", "; ".join(dropped))
    for warning, paths in lost["warnings"].items():
        log.warning("%s: %s.", format_list(paths, _LISTED_FILES), warning)
    for column, classes in lost["classes"].items():
        # None are found for a class whose events cover no sliding window's centre.
        loss_rates = {
            name: 1 - counts["usable"] / max(counts["found"], 1) for name, counts in classes.items()
        }
        if max(loss_rates.values()) > _NOTABLE_LOSS:
            listed = ", ".join(f"{rate:.0%} of {name}" for name, rate in loss_rates.items())
            log.warning("Windows of %s that are unfit for training: %s.", column, listed)


def _count(corpus: Corpus) -> dict[str, float]:
    entries = np.unique(corpus.table["entry"])
    trials = corpus.trials().subset(np.isin(corpus.files.trials["entry"], entries))
    return {
        "people": len(corpus.distinct("subject")),
        "recordings": len(entries),
        "hours": corpus.hours,
        "windows": len(corpus),
        "clean_windows": int(corpus.clean.sum()),
        "usable_windows": len(corpus.trainable()),
        "trials": len(trials),
    }


def _count_by_class(build: Build) -> dict[str, dict[str, Counter[str]]]:
    """Count the windows of each class of each column, and those that are usable and clean.

    Rejection that takes more of one class than of another biases a score.
    """
    counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    max_flagged_share = build.corpora["train"].settings.max_flagged_share

    def add(column: str, name: str, table: Array, expected: int) -> None:
        counts[column][name].update(
            usable=int((table["flagged"] <= max_flagged_share).sum()),
            clean=int((table["flagged"] == 0).sum()),
            found=expected,
        )

    for recording in build.included:
        tables = recording.tables
        for column, name in recording.row.labels.items():
            add(column, name, tables.windows, len(tables.windows))
        for number, name in enumerate(tables.classes):
            trials = tables.trials[tables.trials["event"] == number]
            add(EVENT, name, trials, tables.expected_trials[name])
    return {column: classes for column, classes in counts.items() if len(classes) <= _MAX_CLASSES}
