"""A seeded cohort of simulated people, written as EDF files.

A person is a handful of rhythms with their own frequencies, strengths and places on the scalp.
Loud noise sources sit at the same places for everyone and change their spectrum with each
session. They cover the rhythms at every electrode, so a model must learn to look past them.
"""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import edfio
import numpy as np
from numpy.random import Generator

from eegloom.core.arrays import Array
from eegloom.recordings.formats.edf import SIMULATOR_MARK
from eegloom.recordings.manifest import Row, write_manifest

# Seen from above: left to right, and back to front.
_POSITIONS = {
    "Fp1": (-0.3, 0.9),
    "Fp2": (0.3, 0.9),
    "F3": (-0.4, 0.5),
    "F4": (0.4, 0.5),
    "Fz": (0.0, 0.45),
    "T3": (-0.9, 0.0),
    "C3": (-0.45, 0.0),
    "Cz": (0.0, 0.0),
    "C4": (0.45, 0.0),
    "T4": (0.9, 0.0),
    "P3": (-0.4, -0.5),
    "Pz": (0.0, -0.45),
    "P4": (0.4, -0.5),
    "O1": (-0.3, -0.9),
    "O2": (0.3, -0.9),
}
# Theta, alpha, mu on each side, and beta on each side.
_RHYTHM_HZ = np.array([6.0, 10.0, 11.0, 11.0, 19.0, 24.0])
_RHYTHM_UV = np.array([7.0, 12.0, 7.0, 7.0, 5.0, 4.0])
_RHYTHM_PLACES = np.array([(0, 0.5), (0, -0.8), (-0.5, 0), (0.5, 0), (-0.3, 0.3), (0.3, -0.3)])
_STATE_GAINS = {"rest": np.ones(6), "task": np.array([1.4, 0.55, 0.8, 0.8, 1.2, 1.2])}
_NOISE_PLACES = np.array([(-0.9, 0.2), (0.9, 0.2), (0.0, -1.1)])
_EYES = np.array([(0.0, 1.2)])
_RANGE_UV = 3000


@dataclass(frozen=True)
class _Site:
    name: str
    rate_hz: int
    mains_hz: int
    label: str
    lacks: tuple[str, ...]


_SITES = (
    _Site("simulated-clinic", 250, 50, "EEG {}-REF", lacks=("Fz", "Pz")),
    _Site("simulated-lab", 256, 60, "{}.", lacks=("T3", "T4", "Fz", "Cz", "Fp2")),
)


@dataclass(frozen=True)
class _Brain:
    """Each array has a row for each rhythm."""

    hz: Array
    uv: Array
    places: Array

    def varied(self, random: Generator, amount: float) -> "_Brain":
        return replace(
            self,
            hz=self.hz * random.lognormal(0, 0.1 * amount, self.hz.shape),
            uv=self.uv * random.lognormal(0, 0.35 * amount, self.uv.shape),
            places=self.places + random.normal(0, 0.15 * amount, self.places.shape),
        )


def simulate_cohort(folder: Path, *, people: int = 60, seconds: int = 32, seed: int = 0) -> None:
    """Write two sessions in two states for each person, and their `recordings.csv`."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, session in product(range(people), (1, 2)):
        site, subject = _SITES[number % len(_SITES)], f"sim{number:03d}"
        person = _Brain(_RHYTHM_HZ, _RHYTHM_UV, _RHYTHM_PLACES)
        person = person.varied(np.random.default_rng([seed, number, 0]), amount=1.0)
        random = np.random.default_rng([seed, number, session])
        today = person.varied(random, amount=0.15)
        noise_shapes = random.normal(0, 0.5, (len(_NOISE_PLACES) + 1, 16))
        for state, gains in _STATE_GAINS.items():
            brain = replace(today, uv=today.uv * gains)
            name = f"{subject}_session{session}_{state}.edf"
            _write(folder / name, site, _scalp(random, brain, noise_shapes, site, seconds))
            who = {"dataset": site.name, "subject": subject, "session": str(session)}
            rows.append(Row.model_validate(who | {"path": name, "labels": {"state": state}}))
    write_manifest(folder, rows)


def _scalp(
    random: Generator, brain: _Brain, noise_shapes: Array, site: _Site, seconds: int
) -> Array:
    """Return (electrode, sample) microvolts."""
    time_s = np.arange(seconds * site.rate_hz) / site.rate_hz
    hz = np.fft.rfftfreq(len(time_s), 1 / site.rate_hz)
    pink = 1 / np.sqrt(hz + 1)

    peaks = np.exp(-((hz / brain.hz[:, None] - 1) ** 2) / (4 * 0.06**2))
    scalp = _spread(brain.places, 0.5) @ (brain.uv[:, None] * _noise(random, peaks))
    scalp += 5 * _noise(random, np.tile(pink, (len(_POSITIONS), 1)))

    knots_hz = np.linspace(0, 50, noise_shapes.shape[1])
    colours = pink * np.exp([np.interp(hz, knots_hz, shape) for shape in noise_shapes])
    reference = np.ones((len(_POSITIONS), 1))
    scalp += 25 * np.hstack([_spread(_NOISE_PLACES, 0.9), reference]) @ _noise(random, colours)

    for blink_s in random.uniform(0, seconds, random.poisson(seconds / 8)):
        scalp += 200 * _spread(_EYES, 0.5) * np.exp(-(((time_s - blink_s) / 0.1) ** 2))
    if random.random() < 0.2:  # An electrode comes loose.
        pop = 900 * np.exp(-np.abs(time_s - random.uniform(0, seconds)) / 0.1)
        scalp[random.integers(len(scalp))] += pop
    scalp += random.uniform(2, 15, (len(scalp), 1)) * np.sin(2 * np.pi * site.mains_hz * time_s)
    return np.asarray(scalp + random.normal(0, 100, (len(scalp), 1)))


def _noise(random: Generator, spectra: Array) -> Array:
    """Unit-variance noise, (source, sample), with the (source, frequency) amplitudes given."""
    signals = np.fft.irfft(spectra * (random.normal(size=(*spectra.shape, 2)) @ [1, 1j]))
    return np.asarray(signals / signals.std(axis=1, keepdims=True))


def _spread(places: Array, width: float) -> Array:
    """How strongly each electrode sees each source: (electrode, source)."""
    distances = np.linalg.norm(np.array(list(_POSITIONS.values()))[:, None] - places, axis=-1)
    return np.asarray(np.exp(-0.5 * (distances / width) ** 2))


def _write(path: Path, site: _Site, scalp: Array) -> None:
    signals = [
        edfio.EdfSignal(
            microvolts.clip(-_RANGE_UV, _RANGE_UV),
            site.rate_hz,
            label=site.label.format(name),
            physical_dimension="uV",
            physical_range=(-_RANGE_UV, _RANGE_UV),
        )
        for name, microvolts in zip(_POSITIONS, scalp, strict=True)
        if name not in site.lacks
    ]
    edfio.Edf(signals, recording=edfio.Recording(equipment_code=SIMULATOR_MARK)).write(path)
