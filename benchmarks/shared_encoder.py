"""What learning adds to the usual trunks: a metric loss, and a tokenizer and an encoder that are
pretrained on the public sets together.

python -m benchmarks.shared_encoder FOLDER SCRATCH_FOLDER

FOLDER holds the sets p300, ssvep, adhd, imagery, cvep, eegmat and muse. The test people of the
first folds of ssvep, adhd and imagery are left out of pretraining, and score each variant.
"""

import re
import sys
from pathlib import Path

import mne
import numpy as np

from benchmarks.decoding import SETS
from benchmarks.finished_study import score_headline, train_variant
from benchmarks.public import first_fold
from benchmarks.studies import init, run
from benchmarks.timing import machine
from eegloom.recordings.listing.manifest import Row, write_manifest

_LOW_PASS = "preprocess.low_pass_hz=38"  # As for adhd, whose groups differ in mains hum.
_PRETRAINING = [
    _LOW_PASS,
    "preprocess.datasets={ssvep: {gain: 0.001}}",
    "tokenizer.steps=500",
    "encoder.steps=4000",
    "encoder.max_channels=19",
    "encoder.windows_per_person=150",
]
_UNLABELLED_SETS = {"eegmat": "*.edf", "muse": "subject*.csv"}
_SCORED_SETS = {"ssvep": [], "adhd": [], "imagery": ["preprocess.clean=[eyes]"]}
_VARIANTS = {
    "The usual trunks": [],
    "With the metric loss": ["trunks=[auto, time, spectrum]"],
    "With the tokenizer": ["trunks=[auto, tokenizer]"],
    "With the encoder": ["trunks=[auto, encoder]"],
    "The encoder alone, frozen": ["trunks=[encoder]"],
    "The same with random weights": ["trunks=[encoder]", "pretrained=false"],
    "The encoder alone, fine-tuned": ["trunks=[encoder]", "parts.encoder.frozen=false"],
}


def list_recordings(source: Path, converted: Path) -> list[Row]:
    rows = []
    for name, public in SETS.items():
        for row, rank in public.list_recordings(source / name, converted):
            split = first_fold(rank) if name in _SCORED_SETS else "train"
            rows.append(row.model_copy(update={"dataset": name, "split": split}))
    paths = {name: sorted((source / name).rglob(glob)) for name, glob in _UNLABELLED_SETS.items()}
    paths["cvep"] = [_join_trials(path, converted) for path in sorted(source.glob("cvep/*.npz"))]
    for name, of_set in paths.items():
        for path in of_set:
            subject = re.findall(r"\d+", path.name)[0]
            rows.append(Row(path=str(path), dataset=name, subject=subject, split="train"))
    return rows


def _join_trials(path: Path, converted: Path) -> Path:
    saved, joined = np.load(path), converted / f"{path.stem}_raw.fif"
    volts = np.hstack(saved["counts"]) * saved["uv_per_count"] * 1e-6
    info = mne.create_info(saved["channels"].tolist(), float(saved["rate_hz"]), "eeg")
    mne.io.RawArray(volts, info, verbose="error").save(joined, overwrite=True, verbose="error")
    return joined


def make_study(study: Path, rows: list[Row], assignments: list[str]) -> Path:
    """Run a study as far as its encoder."""
    if not study.exists():
        write_manifest(study.with_suffix(".data"), rows)
        init(study, study.with_suffix(".data"), assignments)
    run(study, "dvc", "repro", "pretrain_encoder")
    return study


def main(source: Path, scratch: Path) -> None:
    rows = list_recordings(source, scratch / "converted")
    outputs = make_study(scratch / "shared", rows, _PRETRAINING) / "outputs"
    reuse = [_LOW_PASS, "tokenizer.steps=0", f"tokenizer.from={outputs}", f"encoder.from={outputs}"]
    print(machine())
    for name, cleaning in _SCORED_SETS.items():
        own = [row for row in rows if row.dataset == name]
        study = make_study(scratch / name, own, [*SETS[name].description, *cleaning, *reuse])
        for title, assignments in _VARIANTS.items():
            has_encoder = "encoder" in str(assignments)
            embedder = train_variant(study, assignments, has_encoder=has_encoder)
            print(f"{name:10}{title:32}{score_headline(study, embedder):.1%}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
