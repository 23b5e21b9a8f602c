"""`identify` and `search` with a gallery of 100 hours, which holds simulated vectors.

python -m benchmarks.gallery MODEL RECORDING    (Linux; a model of people, and a file for it)
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import eegloom
from benchmarks.peak_memory import measure
from benchmarks.timing import machine
from eegloom.metrics import normalise

HOURS, RECORDINGS, PEOPLE = 100, 1200, 600


def fill_gallery(model: eegloom.Model, path: Path) -> None:
    gallery, random = eegloom.Gallery(model), np.random.default_rng(0)
    start_s = np.arange(0, HOURS * 3600 / RECORDINGS, model.config.preprocess.window_s)
    clean, labels = np.ones(len(start_s), bool), np.full(len(start_s), "")
    for number in range(RECORDINGS):
        vectors = normalise(random.standard_normal((len(start_s), model.dimensions), np.float32))
        embedded = eegloom.Embeddings(vectors, start_s, clean, labels, simulated=True)
        gallery.add(f"{number}.edf", embedded, f"person {number % PEOPLE}")
    gallery.save(path)


def main(model: Path, recording: Path, scratch: Path) -> None:
    gallery = scratch / "gallery.npz"
    fill_gallery(eegloom.load(model), gallery)
    print(f"{machine()}\nThe gallery takes {gallery.stat().st_size / 1e9:.2f} GB.")
    options = "--model", model, "--gallery", gallery
    for command, *more in (["identify"], ["search"], ["enroll", "--name", "new"]):
        print(f"{command}: {measure(Path(), 'eegloom', command, recording, *options, *more)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(name))
