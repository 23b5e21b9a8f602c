"""Run the cpu preset on fold 0 of eegmat or muse, and score its tokenizer on the test people.

python -m benchmarks.tokenizer FOLDER NEW_SCRATCH_FOLDER [KEY=VALUE ...]
python -m benchmarks.tokenizer STUDY    (a finished one)

Eight levels are fitted. The first is the same as with one, so one run gives both errors.
"""

import sys
import time
from pathlib import Path

from benchmarks.public import make_study
from benchmarks.studies import run
from benchmarks.timing import machine
from eegloom.audit.fidelity import fit_baselines, measure_fidelity
from eegloom.corpus.store import Corpus
from eegloom.model import Model
from eegloom.tokenizer.reconstruction import reconstruct
from eegloom.tokenizer.start import rebuild_tokenizer


def main(source: Path, scratch: Path, assignments: list[str]) -> None:
    started = time.monotonic()
    study = make_study(source, scratch, assignments=["tokenizer.levels=8", *assignments])
    run(study, "dvc", "repro")
    print(f"The pipeline took {time.monotonic() - started:.0f} s.")
    report(study / "outputs")


def report(outputs: Path) -> None:
    """Print the metrics and the speed of a finished study's tokenizer."""
    model = Model.load(outputs / "model", "cpu")
    training = Corpus.open_signals(outputs / "corpus/train")
    test = Corpus.open(outputs / "corpus/test").whole_second_windows()
    tokenizer = model.tokenizer
    baselines = fit_baselines(training, tokenizer.config, patches=100_000)
    fidelity = measure_fidelity(tokenizer, test, baselines)
    errors = {name: bands["all"] for name, bands in fidelity["amplitude_error"].items()}
    usage = reconstruct(tokenizer, test).metrics()
    print(machine())
    print(
        f"Amplitude error: {errors['tokenizer']:.4f}, k-means {errors['kmeans']:.4f}, mean "
        f"spectrum {errors['mean_spectrum']:.3f}"
    )
    print(f"Codes used: {1 - usage['unused_share']:.1%}")
    print(f"Perplexity: {usage['perplexity']:.0f}")
    print(f"Phase error: {fidelity['phase_error']['tokenizer']:.3f}, with no phase 1")
    if tokenizer.waveform is None:
        return
    print(f"Waveform error: {fidelity['waveform_error']:.4f}")
    for name, timed_model in (
        ("1 level", Model.bundle(rebuild_tokenizer(tokenizer, levels=1))),
        ("8 levels", Model.bundle(tokenizer)),
    ):
        started = time.perf_counter()
        windows = sum(len(timed_model.tokenize(entry.row.path).start_s) for entry in test.entries)
        speed = windows * test.settings.window_s / (time.perf_counter() - started)
        print(f"Tokenizing files, {name}: {speed:.0f}x real time")


if __name__ == "__main__":
    if sys.argv[2:]:
        main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
    else:
        report(Path(sys.argv[1]) / "outputs")
