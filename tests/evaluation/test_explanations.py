"""The report finds a source, and each kind of confound, that is planted in simulated noise."""

import edfio
import numpy as np
import pytest

from eegloom.embedder.fitting.data import ReadoutData
from eegloom.embedder.train import train_embedder
from eegloom.evaluation.explain.averages import average_spectra, average_waveforms
from eegloom.evaluation.explain.dependence import measure_dependence
from eegloom.evaluation.report.verdict import list_caveats
from eegloom.evaluation.report.wording import describe_dependence
from eegloom.evaluation.results import Details
from eegloom.evaluation.statistics.scores import Outcomes
from eegloom.evaluation.systems.controls import fit_controls
from eegloom.evaluation.systems.scoring import score_system
from eegloom.evaluation.validate import validate
from eegloom.model import Model
from eegloom.recordings.listing.manifest import Row, write_manifest
from eegloom.targets.classes.target import ClassesTarget
from eegloom.training.loop import Job
from tests.support import corpora_of, noise, scorecard, summarise, tiny_settings, write_edf

CHANNELS = ("Fp1", "C3", "C4", "Pz", "O1")
TIME_S = np.arange(62 * 200) / 200
ONSETS_S = np.arange(2, 60, 2.5)
TRIALS = {"events": {"a": "a", "b": "b"}, "window_s": 1}


def burst(onsets_s, after_s, hz, uv=25):
    """A wave of this frequency, for about a sixth of a second after each onset."""
    delays_s = TIME_S[:, None] - onsets_s - after_s
    return uv * (np.exp(-((delays_s / 0.08) ** 2)) * np.cos(2 * np.pi * hz * delays_s)).sum(1)


def plant_in_trials(folder, channel, plant, **preprocess):
    """In class b, `plant` is added to one channel, and a wave at 16 Hz and 0.56 s to C4."""
    for person in range(8):
        classes = np.random.default_rng(person).permutation(np.resize(["a", "b"], len(ONSETS_S)))
        microvolts = noise(len(CHANNELS), 62, seed=person) / 2
        microvolts[CHANNELS.index("C4")] += burst(ONSETS_S[classes == "b"], 0.56, 16)
        microvolts[CHANNELS.index(channel)] += plant(ONSETS_S[classes == "b"])
        events = [edfio.EdfAnnotation(t, None, c) for t, c in zip(ONSETS_S, classes, strict=True)]
        write_edf(folder / f"data/{person}.edf", microvolts, CHANNELS, annotations=events)
    rows = [Row(path=f"{n}.edf", subject=str(n), exclude=n == 7) for n in range(8)]
    write_manifest(folder / "data", rows)
    return corpora_of(folder / "data", folder, TRIALS | preprocess)


def train(folder, corpora):
    settings = tiny_settings("embedder.label=event", "embedder.trunks=[waveform, filter_bank]")
    job = Job(folder / "work", 0, settings.runtime)
    return train_embedder(corpora["train"], corpora["validation"], None, settings.embedder, job)[0]


def strongest(dependence):
    best = {kind: max(parts, key=lambda part: part.rise) for kind, parts in dependence.items()}
    return best["electrodes"].channels, best["times"].span, best["bands"].span


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    corpora = plant_in_trials(folder, "C4", lambda onsets_s: 0)
    embedder = train(folder, corpora)
    settings = tiny_settings("evaluation.dependence_windows=48").evaluation
    return embedder, corpora, validate(Model.bundle(None, embedder), *corpora.values(), settings)


def test_the_model_depends_on_the_sources_electrode_time_and_band(source):
    dependence = Details(**source[2].documents["validation.json"]).dependence
    assert strongest(dependence) == (["C4"], (0.5, 0.625), (13, 20))
    assert describe_dependence(dependence).startswith("The model depends most on: electrodes C4")


def test_the_source_is_found_under_an_average_reference_too(tmp_path):
    corpora = plant_in_trials(tmp_path, "C4", lambda onsets_s: 0, reference="average")
    embedder = train(tmp_path, corpora)
    test = embedder.selector.scorable(corpora["test"])
    assert strongest(measure_dependence(embedder, test, 48))[0] == ["C4"]


def test_the_class_averages_peak_at_the_source(source):
    embedder, corpora, _ = source
    for average, expected, within in ((average_waveforms, 0.56, 0.04), (average_spectra, 16, 1)):
        averages = average(embedder.config, corpora["train"].trials())
        channel, point = averages.find_peak()
        assert averages.channels[channel] == "C4"
        assert averages.axis[point] == pytest.approx(expected, abs=within)


def test_a_source_in_the_brain_alarms_no_control(source):
    metrics = source[2].metrics
    assert metrics["model"]["balanced_accuracy"] > 0.9
    assert set(metrics["controls"]) == {"eyes", "muscle", "before_event"}
    assert list_caveats(scorecard(metrics)) == []


def test_the_data_table_counts_trials(source):
    rows = source[2].documents["validation.json"]["data"]
    assert [row["used"] for row in rows] == [len(ONSETS_S) * people for people in (3, 2, 2)]


def test_no_legend_covers_a_plot(source):
    for figure in source[2].figures.values():
        figure.draw_without_rendering()
        for legend in filter(None, (axes.get_legend() for axes in figure.axes)):
            assert not any(legend.get_window_extent().overlaps(axes.bbox) for axes in figure.axes)


def suspects(splits, label):
    """The controls that are suspect beside a perfect model."""
    training, validation, test = splits
    data = ReadoutData(ClassesTarget(label), CHANNELS, training, validation)
    controls = {name: score_system(c, data.target, test)[0] for name, c in fit_controls(data)}
    outcome = controls["muscle"]
    perfect = type(outcome)(test, outcome.classes, outcome.true, np.eye(2)[outcome.true])
    answers = Outcomes({"model": perfect}, controls, "balanced_accuracy", False)
    metrics = summarise(answers, (), 50)
    return {name for name, control in metrics["controls"].items() if control["is_suspect"]}


def muscle(onsets_s):
    hiss = np.random.default_rng(0).normal(size=len(TIME_S))
    return np.diff(hiss, 3, prepend=[0, 0, 0]) * burst(onsets_s, 0.5, 0, uv=8)


@pytest.mark.parametrize(
    ("control", "channel", "plant"),
    [
        ("eyes", "Fp1", lambda onsets_s: burst(onsets_s, 0.4, 0, uv=100)),
        ("muscle", "O1", muscle),
        ("before_event", "Pz", lambda onsets_s: burst(onsets_s, -0.4, 0, uv=60)),
    ],
)
def test_a_confound_in_trials_alarms_its_own_control(tmp_path, control, channel, plant):
    corpora = plant_in_trials(tmp_path, channel, plant)
    assert suspects([corpus.trials() for corpus in corpora.values()], "event") == {control}


@pytest.mark.parametrize("control", ["hum", "dataset", "session"])
def test_a_confound_in_recordings_alarms_its_own_control(tmp_path, control):
    rows = []
    for person in range(16):
        for number, state in enumerate("ab"):
            hum_uv = 8 if control == "hum" and state == "b" else 2
            microvolts = noise(len(CHANNELS), 20, seed=2 * person + number)
            microvolts += hum_uv * np.sin(2 * np.pi * 50 * TIME_S[:4000])
            path = write_edf(tmp_path / f"data/{person}{state}.edf", microvolts, CHANNELS).name
            balanced = str((person + number) % 2)
            cells = {
                name: state if name == control else balanced for name in ("dataset", "session")
            }
            split = ("train", "validation", "test")[np.digitize(person, [8, 10])]
            rows.append(
                Row(path=path, subject=str(person), split=split, labels={"state": state}, **cells)
            )
    write_manifest(tmp_path / "data", rows)
    assert suspects(corpora_of(tmp_path / "data", tmp_path).values(), "state") == {control}
