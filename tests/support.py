"""Builders and runners that many tests share."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import edfio
import mne
import numpy as np
import psutil
import pytest
from scipy.signal import lfilter

from eegloom.corpus.build.assembly import build_corpus
from eegloom.corpus.settings import DataSettings, SplitSettings
from eegloom.corpus.splitting.label import Label
from eegloom.embedder.train import train_embedder
from eegloom.evaluation.results import Scorecard
from eegloom.evaluation.statistics.scores import estimate_details, fill_scorecard
from eegloom.evaluation.validate import validate
from eegloom.model import Model
from eegloom.preprocessing.inputs.open_windows import open_windows
from eegloom.preprocessing.inputs.sources import ArrayInfo
from eegloom.preprocessing.settings import PreprocessSettings
from eegloom.study.params import apply_overrides, override_file, parse_assignments
from eegloom.study.settings import Settings
from eegloom.targets.base import WindowVectors
from eegloom.tokenizer.pretrain import pretrain_tokenizer
from eegloom.training.loop import Job

ROOT = Path(__file__).parents[1]
RELEASE = "b0d4caf"
STAGES = [
    "preprocess",
    "pretrain_tokenizer",
    "audit_codebook",
    "pretrain_encoder",
    "train_embedder",
    "validate",
]
BUSY_STAGES = [stage for stage in STAGES if stage != "pretrain_encoder"]
"""Those that have work to do in a study without an encoder."""
TINY = [
    "tokenizer.steps=12",
    "tokenizer.codes=32",
    "tokenizer.width=16",
    "tokenizer.code_width=16",
    "tokenizer.commitment_weight=0.5",
    "tokenizer.batch_size=8",
    "tokenizer.log_every=4",
    "embedder.steps=6",
    "embedder.batch_size=16",
    "embedder.log_every=2",
    "embedder.bands=8",
    "embedder.time_filters=8",
    "evaluation.resamples=20",
    "evaluation.eegnet_steps=0",
    "evaluation.folds=0",
    "evaluation.dependence_windows=8",
    "evaluation.fewer_channels_windows=0",
    "encoder.width=16",
    "encoder.batch_size=4",
    "tokenizer.precision=float32",
    "runtime.device=cpu",
]


def tiny_settings(*assignments):
    return apply_overrides(Settings(), [*TINY, *assignments])


def set_flags(assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


def noise(channels=3, seconds=12, rate_hz=200, seed=0):
    """Microvolts of the size of EEG, and weakening with frequency as it does."""
    white = np.random.default_rng(seed).normal(0, 6, (channels, round(seconds * rate_hz)))
    return lfilter([1], [1, -0.95], white)


def write_edf(path, microvolts, labels=("Cz", "Fz", "Pz"), rate_hz=200, unit="uV", **header):
    scale = {"V": 1e-6, "mV": 1e-3, "nV": 1e3}.get(unit, 1)
    is_bdf = path.suffix == ".bdf"
    signals = [
        (edfio.BdfSignal if is_bdf else edfio.EdfSignal)(
            row * scale, rate_hz, label=label, physical_dimension=unit
        )
        for row, label in zip(microvolts, labels, strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    (edfio.Bdf if is_bdf else edfio.Edf)(signals, **header).write(path)
    return path


def built(data, folder, preprocess=None, by="subject", label=Label(), **data_settings):  # noqa: B008
    return build_corpus(
        DataSettings(path=str(data), **data_settings),
        PreprocessSettings(**preprocess or {}),
        SplitSettings(by=by),
        ledger=folder / "splits.csv",
        folder=folder,
        cache=folder / "cache",
        label=label,
    )


def corpora_of(*arguments, **keywords):
    return built(*arguments, **keywords).corpora


def cut(source, rate_hz=None, labels=None, at_events=False, **settings):
    """A file or array as the pipeline's windows, with their `microvolts` and `channels`."""
    chosen = PreprocessSettings(**settings)
    with open_windows(source, chosen, ArrayInfo(rate_hz, labels), events=at_events) as given:
        channels = given.signal.montage.channels
        microvolts = np.concatenate(list(given.batches(channels))) * chosen.scale_uv
    return SimpleNamespace(**vars(given.windows), microvolts=microvolts, channels=channels)


def sine(hz, rate_hz, seconds=60, uv=50):
    return uv * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate_hz)) / rate_hz)[None]


def write_table(path, columns, delimiter=",", decimal="."):
    cells = (
        [f"{value:.4f}".replace(".", decimal) for value in row]
        for row in zip(*columns.values(), strict=True)
    )
    path.write_text("".join(delimiter.join(row) + "\n" for row in [list(columns), *cells]))
    return path


def raw_of(microvolts, labels=("Cz", "Fz", "Pz"), rate_hz=200, kinds="eeg"):
    return mne.io.RawArray(
        microvolts * 1e-6, mne.create_info(list(labels), rate_hz, kinds), verbose="error"
    )


def train_model(corpora, folder, settings):
    training, validation = corpora["train"], corpora["validation"]
    jobs = [Job(folder / name, settings.seed, settings.runtime) for name in "ab"]
    tokenizer, _ = pretrain_tokenizer(training, validation, settings.tokenizer, jobs[0])
    embedder, _ = train_embedder(training, validation, tokenizer, settings.embedder, jobs[1])
    return Model.bundle(tokenizer, embedder)


def environment(python=sys.executable, **variables):
    return (
        os.environ | {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"} | variables
    )


def run(folder, *command, python=sys.executable, status=0, **variables):
    """Run `eegloom`, `dvc` or another program as a user would, and return all that it prints."""
    words = [str(word) for word in command]
    if words[0] in ("eegloom", "dvc", "pip", "prefect"):
        words = [str(python), "-m", *words]
    done = subprocess.run(
        words,
        cwd=folder,
        env=environment(python, **variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def unpack_commit(commit, folder):
    """Write out the project as it was in a commit, or skip the test if git's history lacks it."""
    if subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"this copy's git history lacks {commit}")
    run(ROOT, "git", "archive", "--output", folder / "code.tar", commit)
    run(folder, "tar", "-xf", "code.tar")
    return folder


def code_blocks(page, *languages):
    """Return the language and the code of a Markdown page's blocks in those languages."""
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


def stages_run(output):
    return re.findall(r"Running stage '(\w+)'", output)


def commit_all(folder):
    run(folder, "git", "add", "--all")
    run(folder, "git", "commit", "--quiet", "--allow-empty", "--message", "Save")


def set_params(study, *assignments):
    override_file(study / "params.yaml", parse_assignments(assignments))


def processes_with(variable, value):
    """The live processes that a test started, known by a mark in their environment."""
    found = psutil.process_iter(["environ", "cmdline"])
    return [
        p for p in found if (p.info["environ"] or {}).get(variable) == value and p.info["cmdline"]
    ]


def wait_for(condition, what, timeout_s=180, every_s=0.1):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every_s)
    return result


def vectors_of(embedder, corpus):
    return WindowVectors.compute(embedder.embed, corpus, embedder.config.channels).vectors


def validated(model, embedder, corpora, *assignments):
    """Validate `embedder` beside `model`'s tokenizer."""
    settings = tiny_settings(*(f"evaluation.{each}" for each in assignments)).evaluation
    splits = (corpora[name] for name in ("train", "validation", "test"))
    return validate(Model.bundle(model.tokenizer, embedder), *splits, settings)


def scorecard(metrics, **changes):
    """Read a test's metrics, with plain facts where they lack any."""
    facts = {"label": "state", "held_out": "subject", "people": 1, "windows": 1}
    return Scorecard.model_validate(facts | dict(metrics) | changes)


def summarise(answers, groups=(), resamples=20, **facts):
    """Return the content of validate.json for these answers."""
    plain = {"label": "state", "target": "classes", "held_out": "subject", "people": 1}
    facts = plain | {"windows": len(answers.model.windows)} | facts
    details = estimate_details(answers, resamples, groups)
    return fill_scorecard(answers, details, facts, resamples).to_json()
