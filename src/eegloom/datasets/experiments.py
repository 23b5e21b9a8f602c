"""Simulated experiments. Each adds a response to a person's ongoing EEG."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from edfio import EdfAnnotation
from numpy.random import Generator

from eegloom.core.arrays import Array
from eegloom.datasets.scalp import (
    SITES,
    draw_noise,
    draw_person,
    draw_session,
    mixing,
    simulate_scalp,
    write_edf,
)
from eegloom.recordings.listing.manifest import Row, write_manifest

_SITE = replace(SITES[0], missing_electrodes=())
_FLICKER_HZ = {"slow": 8.57, "middle": 12.0, "fast": 15.0}
_STAGE_S = 30
_STAGE_RHYTHMS = {"wake": (10, 6), "light": (13.5, 4), "deep": (1.5, 12), "rem": (6, 5)}
"""The frequency and the microvolts of the rhythm that marks each stage."""
_STAGE_PERSISTENCE = 0.85


@dataclass(frozen=True)
class _Response:
    scalp: Array
    """The (electrode, sample) microvolts to add."""
    events: list[EdfAnnotation] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Experiment:
    respond: Callable[[Generator, Array], _Response]
    """Draw a person's response, given a random generator and the time of each sample."""
    seconds: int
    """The usual length of a recording."""
    settings: tuple[str, ...]
    """The KEY=VALUE settings that describe the experiment to a study."""


def simulate_experiment(
    folder: Path, name: str, *, people: int = 12, seconds: int | None = None, seed: int = 0
) -> None:
    """Write a recording of one of `EXPERIMENTS` for each person, and their `recordings.csv`."""
    folder.mkdir(parents=True, exist_ok=True)
    experiment, rows = EXPERIMENTS[name], []
    seconds = seconds or experiment.seconds
    for person in range(people):
        rng, subject = np.random.default_rng([seed, person, 1]), f"sim{person:03d}"
        ongoing = simulate_scalp(rng, *draw_session(rng, draw_person(seed, person)), _SITE, seconds)
        response = experiment.respond(rng, np.arange(ongoing.shape[1]) / _SITE.rate_hz)
        path = f"{subject}_{name}.edf"
        write_edf(folder / path, _SITE, ongoing + response.scalp, response.events)
        rows.append(Row(path=path, dataset=_SITE.name, subject=subject, labels=response.labels))
    write_manifest(folder, rows)


def _evoked(rng: Generator, time_s: Array) -> _Response:
    """A P300 oddball task: one stimulus in five evokes a parietal wave near 0.35 s."""
    latency_s, wave, events = rng.normal(0.35, 0.02), np.zeros(len(time_s)), []
    for onset_s in np.arange(1, time_s[-1] - 1, 0.9):
        is_target = rng.random() < 0.2
        if is_target:
            wave += 16 * np.exp(-(((time_s - onset_s - rng.normal(latency_s, 0.02)) / 0.07) ** 2))
        events.append(EdfAnnotation(onset_s, None, "target" if is_target else "standard"))
    return _Response(_project(rng, (0, -0.4), wave), events)


def _flicker(rng: Generator, time_s: Array) -> _Response:
    """SSVEPs to three lights, with a harmonic and a random phase."""
    wave, events = np.zeros(len(time_s)), _draw_cues(rng, time_s, list(_FLICKER_HZ), every_s=3)
    for event in events:
        angles = 2 * np.pi * (_FLICKER_HZ[event.text] * time_s + rng.random())
        wave += _during(time_s, event.onset, 2.5) * (12 * np.sin(angles) + 6 * np.sin(2 * angles))
    return _Response(_project(rng, (0, -0.9), wave), events)


def _imagery(rng: Generator, time_s: Array) -> _Response:
    """Imagining a hand's movement weakens the mu rhythm over the opposite motor cortex."""
    events, mu_hz = _draw_cues(rng, time_s, ["left", "right"], every_s=4), rng.normal(11, 0.7)
    scalp = np.zeros(())
    for hand, position in (("left", (0.45, 0)), ("right", (-0.45, 0))):
        imagining = sum(_during(time_s, e.onset + 0.5, 2.5) for e in events if e.text == hand)
        mu = 14 * _draw_rhythm(rng, time_s, mu_hz) * (1 - 0.4 * imagining)
        scalp = scalp + _project(rng, position, mu)
    return _Response(scalp, events)


def _stages(rng: Generator, time_s: Array) -> _Response:
    """A hypnogram of stages that last, each marked by a rhythm whose strength varies."""
    names, wave = list(_STAGE_RHYTHMS), np.zeros(len(time_s))
    order, start_s = rng.permutation(names).tolist(), 0
    events: list[EdfAnnotation] = []
    while start_s < time_s[-1]:
        duration_s = _STAGE_S * int(rng.geometric(1 - _STAGE_PERSISTENCE))
        events.append(EdfAnnotation(start_s, duration_s, order[len(events) % len(order)]))
        start_s += duration_s
    strengths = rng.lognormal(0, 0.5, start_s // _STAGE_S)[(time_s // _STAGE_S).astype(int)]
    for name, (hz, uv) in _STAGE_RHYTHMS.items():
        lasts = sum(_during(time_s, e.onset, e.duration or 0) for e in events if e.text == name)
        wave += lasts * strengths * uv * _draw_rhythm(rng, time_s, hz)
    return _Response(_project(rng, (0, 0), wave), events)


def _spindles(rng: Generator, time_s: Array) -> _Response:
    """Sleep spindles: about three a minute, each lasting about a second, of varying strength."""
    wave, events, hz = np.zeros(len(time_s)), [], rng.normal(13, 0.5)
    onsets_s = np.cumsum(3 + rng.exponential(17, len(time_s) // _SITE.rate_hz))
    for onset_s in onsets_s[onsets_s < time_s[-1] - 3].round(2):
        duration_s = round(rng.uniform(0.6, 1.6), 2)
        during = slice(*np.searchsorted(time_s, [onset_s, onset_s + duration_s]))
        since_s, strength = time_s[during] - onset_s, 35 * rng.lognormal(0, 0.3)
        swell = np.sqrt(np.sin(np.pi * since_s / duration_s).clip(min=0))
        wave[during] = strength * swell * np.sin(2 * np.pi * (rng.normal(hz, 0.3) * since_s))
        events.append(EdfAnnotation(onset_s, duration_s, "spindle"))
    return _Response(_project(rng, (0, -0.1), wave), events)


def _commands(rng: Generator, time_s: Array) -> _Response:
    """A BCI's user looks at one of three flickering lights for 4 s, or rests."""
    names = [*_FLICKER_HZ, "rest", "rest"]
    wave, events = np.zeros(len(time_s)), _draw_cues(rng, time_s, names, every_s=6)
    for event in events:
        angles = 2 * np.pi * (_FLICKER_HZ.get(event.text, 0) * time_s + rng.random())
        is_lit = _during(time_s, event.onset + 0.3, 4) * (event.text != "rest")
        wave += is_lit * (18 * np.sin(angles) + 9 * np.sin(2 * angles))
    return _Response(_project(rng, (0, -0.9), wave), events)


def _age(rng: Generator, time_s: Array) -> _Response:
    """A central beta rhythm grows with age."""
    age = int(rng.integers(18, 81))
    beta = 4 * 2 ** (age / 30) * rng.lognormal(0, 0.1) * _draw_rhythm(rng, time_s, 30)
    return _Response(_project(rng, (0, 0.2), beta), labels={"age": str(age)})


def _draw_cues(
    rng: Generator, time_s: Array, names: list[str], every_s: float
) -> list[EdfAnnotation]:
    """Return evenly spaced cues, with each name about as often, in random order."""
    onsets_s = np.arange(1, time_s[-1] - every_s, every_s)
    shuffled = rng.permutation(np.resize(names, len(onsets_s))).tolist()
    return [
        EdfAnnotation(onset, None, name) for onset, name in zip(onsets_s, shuffled, strict=True)
    ]


def _during(time_s: Array, start_s: float, duration_s: float) -> Array:
    return np.asarray((start_s <= time_s) & (time_s < start_s + duration_s), float)


def _draw_rhythm(rng: Generator, time_s: Array, peak_hz: float) -> Array:
    hz = np.fft.rfftfreq(len(time_s), 1 / _SITE.rate_hz)
    return np.asarray(draw_noise(rng, np.exp(-((hz - peak_hz) ** 2) / 2)[None])[0])


def _project(rng: Generator, position: tuple[float, float], wave: Array) -> Array:
    """Spread a source over the scalp. Its place and strength differ a little for each person."""
    source = rng.normal(position, 0.07, (1, 2))
    return np.asarray(mixing(source, 0.4) * rng.lognormal(0, 0.1) * wave)


def _trials(names: list[str], window_s: float, offset_s: float) -> tuple[str, ...]:
    return (
        "embedder.label=event",
        f"preprocess.events={{{', '.join(f'{name}: {name}' for name in names)}}}",
        f"preprocess.window_s={window_s}",
        f"preprocess.event_offset_s={offset_s}",
    )


EXPERIMENTS = {
    "evoked": Experiment(_evoked, 120, _trials(["standard", "target"], 0.8, -0.1)),
    "flicker": Experiment(_flicker, 120, _trials(list(_FLICKER_HZ), 2, 0.25)),
    "imagery": Experiment(_imagery, 160, _trials(["left", "right"], 2.5, 0.5)),
    "stages": Experiment(_stages, 1200, _trials(list(_STAGE_RHYTHMS), _STAGE_S, 0)),
    "spindles": Experiment(
        _spindles,
        300,
        ("embedder.target=events", "preprocess.events={spindle: spindle}", "preprocess.window_s=2"),
    ),
    "commands": Experiment(
        _commands, 180, (*_trials([*_FLICKER_HZ, "rest"], 2, 1), "embedder.commands.idle=rest")
    ),
    "age": Experiment(_age, 60, ("embedder.label=age",)),
}
