"""The validate stage: the one look at the test people."""

from collections.abc import Iterator
from typing import Any

from eegloom.core.arrays import Network
from eegloom.core.console import log
from eegloom.core.findings import Findings
from eegloom.corpus.provenance import data_provenance, find_recordings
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
from eegloom.training.curves import check_columns


def validate(
    model: Model, training: Corpus, validation: Corpus, test: Corpus, settings: EvaluationSettings
) -> Findings:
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
    where |= ours.answers()
    rows = [dict(zip(where, row, strict=True)) for row in zip(*where.values(), strict=True)]
    plots = {f"{name}.png": figure for name, figure in (figures | pictures.of(outcomes)).items()}
    provenance = model.tokenizer.config.provenance | data_provenance(test)
    return Findings(
        provenance, metrics, {"validation.json": details}, {"predictions.csv": rows}, plots
    )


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
    embedder, seen = (
        model.embedder,
        find_recordings(test, model.tokenizer.config.provenance.developed_on),
    )
    met = {test.entries[position].row.person for position in seen}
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
