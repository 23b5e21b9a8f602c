"""Writes tiny models of simulated people, and what they make of one simulated file.

python -m tests.stored.write FOLDER

test_stored.py runs it as it was in one commit of each format version.
"""

import sys
import tempfile
from pathlib import Path

from eegloom import Gallery
from eegloom.datasets.simulator import simulate_cohort
from tests.support import corpora_of, noise, tiny_settings, train_model, write_edf

CHANNELS = ["C3", "C4", "O1"]
SMALLEST = ["tokenizer.width=8", "tokenizer.code_width=8", "embedder.highest_hz=12"]
MODELS = {
    "people": ["tokenizer.levels=2", "embedder.phase=true"],
    "classes": ["embedder.label=state"],
}


def write(folder, scratch):
    simulate_cohort(scratch / "data", people=10, seconds=12)
    corpora = corpora_of(scratch / "data", scratch / "corpus", {"channels": CHANNELS})
    recording = write_edf(folder / "recording.edf", noise(3, 8), CHANNELS)
    for name, settings in MODELS.items():
        model = train_model(corpora, scratch / name, tiny_settings(*SMALLEST, *settings))
        model.save(folder / name / "model")
        (embedded := model.embed(recording)).save(folder / name / "vectors.npz")
        (tokens := model.tokenize(recording)).save(folder / name / "tokens.npz")
        model.decode(tokens).save(folder / name / "decoded.npz")
        (gallery := Gallery(model)).add("recording.edf", embedded, "noise")
        gallery.save(folder / name / "gallery.npz")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(sys.argv[1]), Path(scratch))
