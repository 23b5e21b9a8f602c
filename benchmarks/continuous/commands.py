"""Commands from SSVEPs with rest as idle, and from code-modulated VEPs that stop early."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import edfio
import numpy as np

from benchmarks.continuous.studies import crossvalidate, list_tested, print_estimates
from benchmarks.decoding import SETS, list_ssvep
from eegloom.core.arrays import Array
from eegloom.model import Model
from eegloom.recordings.listing.manifest import Row
from eegloom.recordings.read import read_recording
from eegloom.targets.commands.idle import Cues, count_commands
from eegloom.targets.events.run import Run

_CVEP = ("embedder.label=event", "preprocess.window_s=2.1", "preprocess.trial_s=10.5")
_CVEP_RUNS = 5


def command_ssvep(folder: Path, scratch: Path, assignments: Sequence[str]) -> None:
    """Also push each test recording through a real stream, before and after calibration."""
    rows = [row for row, _ in list_ssvep(folder / "ssvep", scratch)]
    settings = [*SETS["ssvep"].description, "embedder.commands.idle=rest", *assignments]
    print_estimates(crossvalidate(scratch, rows, settings).intervals.commands)
    counts: dict[str, list[dict[str, Array]]] = defaultdict(list)
    for model, (first, *later) in list_tested(scratch):
        own = model.calibrate(model.embed(first, events=True), runs=[model.embed(first)])
        for path in (first, *later):
            for title, row in _replay(path, model, own).items():
                if path != first:
                    counts[f"Later runs, {title}"].append(row)
                if title != "calibrated on the first":
                    counts[f"All runs, {title}"].append(row)
    for title, rows_of_cues in sorted(counts.items()):
        total = {name: sum(row[name].sum() for row in rows_of_cues) for name in rows_of_cues[0]}
        print(
            f"{title}: {total['hits'] / total['cues']:.1%} hits of {total['cues']} cues after "
            f"{total['latency_s'] / total['hits']:.1f} s, {total['wrong'] / total['cues']:.1%} "
            f"wrong, {total['false'] / total['idle_minutes']:.2f} false a minute in "
            f"{total['idle_minutes']:.0f}."
        )


def _replay(path: Path, model: Model, own: Model) -> dict[str, dict[str, Array]]:
    settings, rule = model.config.preprocess, model.decision.rule.event_rule
    recording, trials = read_recording(path, settings), model.predict(path, events=True)
    stream = model.with_settings(gain=1).stream(
        rate_hz=recording.rate_hz, channels=recording.montage.channels
    )
    result, onset_s = stream.push(recording.excerpt()), trials.start_s - settings.event_offset_s
    cues, counts = Cues.until_next(onset_s, 0 * onset_s, trials.labels, 0), {}
    assert rule
    assert rule.baseline_criterion
    for title, classifier, chosen in (
        ("eegloom", model.decision.rule, rule),
        ("single windows", model.decision.rule, rule.with_criterion(rule.baseline_criterion)),
        ("calibrated on the first", own.decision.rule, own.decision.rule.event_rule),
    ):
        answers = classifier.answer(result.embeddings * result.answered[:, None])
        probabilities, classes = np.asarray(answers.probabilities), classifier.class_names
        run = Run(result.start_s, probabilities, classes, settings.window_s, rule.stride_s)
        counts[title] = count_commands(chosen or rule, run, cues)
    return counts


def stop_cvep(folder: Path, scratch: Path, assignments: Sequence[str]) -> None:
    """Each person's trials are written as five runs, of which their own models test each once."""
    rows = []
    scratch.mkdir(parents=True, exist_ok=True)
    for person, path in enumerate(sorted((folder / "cvep").glob("*.npz"))):
        saved = np.load(path)
        trials, rate_hz = saved["counts"] * saved["uv_per_count"], int(saved["rate_hz"])
        labels, trial_s = saved["labels"], trials.shape[-1] / rate_hz
        repeats = np.array([(labels[:n] == label).sum() for n, label in enumerate(labels)])
        for number in range(_CVEP_RUNS):
            chosen = np.flatnonzero(repeats % _CVEP_RUNS == number)
            signals = [
                edfio.EdfSignal(samples, rate_hz, label=name, physical_dimension="uV")
                for name, samples in zip(saved["channels"], np.hstack(trials[chosen]), strict=True)
            ]
            cues = [
                edfio.EdfAnnotation(n * trial_s, None, f"code{label}")
                for n, label in enumerate(labels[chosen])
            ]
            edf = scratch / f"{person}-{number}.edf"
            edfio.Edf(signals, annotations=cues).write(edf)
            rows.append(Row(path=str(edf), subject=str(person), session=str(number)))
    settings = [*_CVEP, "split.by=session", *assignments]
    result = crossvalidate(scratch, rows, settings, "--per-person")
    print_estimates(result.intervals.commands)
    print(*(f"{time_s:.1f} s: {share:.1%}" for time_s, share in result.intervals.accuracy_by_time))
