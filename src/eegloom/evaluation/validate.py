"""The validate stage: the one look at the test people."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from eegloom import plots
from eegloom.core.arrays import Network
from eegloom.core.console import log
from eegloom.core.storage import write_csv, write_json
from eegloom.corpus.store import Corpus
from eegloom.embedder.probe import Decision
from eegloom.embedder.scoring import Embedded, Protocol
from eegloom.embedder.selection import warn_of_lacking_channels
from eegloom.evaluation import baselines, pictures
from eegloom.evaluation.estimates import by_group, difference, estimates, resampled
from eegloom.evaluation.outcomes import Classification, Outcome, Recognition
from eegloom.evaluation.settings import EvaluationSettings
from eegloom.evaluation.wording import BASELINES
from eegloom.model import Model
from eegloom.tokenizer.config import is_among
from eegloom.training.curves import check_columns


@dataclass(frozen=True)
class Validation:
    metrics: dict[str, Any]
    """Each system's figures, and what they were measured on."""
    details: dict[str, Any]
    """The same with intervals, and by group."""
    figures: dict[str, Figure]
    answers: dict[str, Any]
    """Columns with a row for each probe."""

    def save(self, folder: Path, *, simulated: bool) -> None:
        write_json(folder / "validation.json", {"simulated": simulated} | self.details)
        rows = zip(*self.answers.values(), strict=True)
        cells = [
            dict(zip(self.answers, row, strict=True)) | {"simulated": simulated} for row in rows
        ]
        write_csv(folder / "predictions.csv", cells)
        for name, figure in self.figures.items():
            plots.save(figure, folder / f"{name}.png", simulated=simulated)


def validate(
    model: Model, training: Corpus, validation: Corpus, test: Corpus, settings: EvaluationSettings
) -> Validation:
    """Score every test window, noisy ones too. Nothing is fitted on them."""
    embedder, resamples = model.embedder, settings.resamples
    protocol, metric = embedder.protocol, embedder.protocol.headline[0]
    warn_of_lacking_channels(test, protocol.label, model.channels)
    test = embedder.windows_of(test)
    log.info("Scoring the model and its baselines on %d test windows.", len(test))
    check_columns(settings.groups, test.columns(), "evaluation.groups")
    training, validation = embedder.fitting_windows(training, validation)
    needed = protocol.needed(training, test)

    outcomes, figures = dict[str, Outcome](), {}
    for name, network, decision in _systems(model, training, validation):
        own, seen = (Embedded.by(network, corpus, model.channels) for corpus in (test, needed))
        outcomes[name] = _outcome(protocol, own, seen, decision)
        if name == "model":
            figures["map"] = pictures.embedding_map(own, protocol.label)

    ours = outcomes["model"]
    details: dict[str, Any] = {
        "resampled": resampled(ours.probes),
        "systems": {name: estimates(outcome, resamples) for name, outcome in outcomes.items()},
        "model_minus": {n: difference(ours, outcomes[n], metric, resamples) for n in BASELINES},
        "groups": {column: by_group(ours, column, resamples) for column in settings.groups},
    }
    metrics: dict[str, Any] = {
        name: {key: estimate["value"] for key, estimate in own.items()}
        for name, own in details["systems"].items()
    }
    metrics["within_chance"] = {
        name: own.get("low", 0) <= 0 <= own.get("high", 0)
        for name, own in details["model_minus"].items()
    }
    metrics |= _circumstances(model, test)
    if isinstance(ours, Classification):
        details["confusion"] = {
            "classes": ours.classes.tolist(),
            "counts": ours.confusion().tolist(),
        }
        if pair := ours.calibrated(settings.calibration_trials):
            details["calibration"] = {
                "trials": settings.calibration_trials,
                "before": estimates(pair[0], resamples)[metric],
                "after": estimates(pair[1], resamples)[metric],
                "gain": difference(pair[1], pair[0], metric, resamples),
            }
    where = {name: ours.probes.labels(name) for name in ("subject", "recording")}
    where |= {"start_s": ours.probes.table["start_s"], "clean": ours.probes.clean}
    return Validation(metrics, details, figures | pictures.of(outcomes), where | ours.answers())


def _systems(
    model: Model, training: Corpus, validation: Corpus
) -> Iterator[tuple[str, Network, Decision | None]]:
    """One at a time, so that only one's matrices are in memory."""
    embedder = model.embedder
    yield "model", embedder.vectors, embedder.decision
    if embedder.int8:
        yield "int8", embedder.int8.vectors, embedder.int8.decision
    yield "baseline", baselines.log_spectra(embedder, training), None
    yield "tangent_space", baselines.tangent_space(embedder, training), None
    yield "untrained", baselines.untrained(embedder, training, validation), None


def _outcome(
    protocol: Protocol, test: Embedded, training: Embedded, saved: Decision | None
) -> Outcome:
    if protocol.of_people:
        return Recognition.of(protocol, test, training, saved.threshold if saved else None)
    return Classification.of(protocol, test, (saved and saved.probe) or protocol.probe(training))


def _circumstances(model: Model, test: Corpus) -> dict[str, Any]:
    embedder, seen = model.embedder, set(model.tokenizer.config.seen)
    met = {entry.row.person for entry in test.entries if is_among(entry, test.held_out, seen)}
    facts = {
        "label": embedder.config.label,
        "held_out": test.held_out,
        "people": len(set(test.labels("subject"))),
        "windows": len(test),
        "clean_windows": int(test.clean.sum()),
        "threshold": embedder.decision.threshold,
        "people_seen_in_pretraining": len(met),
    }
    if embedder.protocol.self_enrolled(test):
        enrolment = embedder.protocol.enrolment(test)
        facts["people_with_one_session"] = enrolment.by_recording
        facts["people_with_one_recording"] = enrolment.by_stretch
    if embedder.int8:
        facts["onnx_bytes"] = {"float": len(embedder.onnx), "int8": len(embedder.int8.onnx)}
    return facts
