"""How often other ways into a model of classes give the file's class, and the true one.

python -m benchmarks.ways_in STUDY...    (finished ones, such as the folds of benchmarks.decoding)
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import mne
import numpy as np
from sklearn.metrics import recall_score

from benchmarks.finished_study import open_split
from benchmarks.timing import machine
from eegloom.core.arrays import Array
from eegloom.corpus.store import EVENT
from eegloom.model import Model
from eegloom.recordings.read import read_recording

_CHUNK_SAMPLES = 32


def answer_each_way(model: Model, served: Any, path: Path) -> dict[str, Any]:
    """Return each window's true class, and the class that each way gives it."""
    settings = model.config.preprocess
    expected = model.predict(path, events=model.embedder.config.label == EVENT)
    recording = read_recording(path, settings.model_copy(update={"gain": 1.0}))
    (source,), channels = recording.groups, list(recording.montage.channels)
    length = round(settings.window_s * source.rate_hz)
    windows: list[Array] = []
    streamed: dict[bool, list[str]] = {False: [], True: []}
    for segment in recording.segments:
        samples = source.read(*source.span(segment))
        streams = {
            adapt: model.stream(rate_hz=source.rate_hz, channels=channels, events=True, adapt=adapt)
            for adapt in streamed
        }
        within_s = expected.start_s - segment.start_s
        for start_s in within_s[(within_s >= 0) & (within_s < segment.duration_s)]:
            start = min(round(start_s * source.rate_hz), samples.shape[1] - length)
            windows.append(samples[:, start : start + length])
            for stream in streams.values():
                stream.mark(start_s - settings.event_offset_s)
        for start in range(0, samples.shape[1], _CHUNK_SAMPLES):
            chunk = samples[:, start : start + _CHUNK_SAMPLES]
            for adapt, stream in streams.items():
                streamed[adapt].extend(np.asarray(stream.push(chunk).predicted))
    info = mne.create_info(channels, source.rate_hz, "eeg")
    epochs = mne.EpochsArray(np.array(windows) * 1e-6, info, verbose="error")
    in_order = np.array(windows, np.float32)[:, [channels.index(name) for name in model.channels]]
    return {
        "true": expected.labels,
        "The file": expected.predicted,
        "Epochs": model.predict(epochs).predicted,
        "An array of trials": model.predict(
            np.array(windows), rate_hz=source.rate_hz, channels=channels
        ).predicted,
        "The served model": served.predict(
            in_order, {"rate_hz": source.rate_hz, "output": "predicted"}
        ),
        "A stream": streamed[False],
        "A stream that adapts within each file": streamed[True],
    }


def main(studies: list[Path]) -> None:
    import mlflow  # After eegloom, which switches its telemetry off.

    classes: dict[str, list[str]] = defaultdict(list)
    for study in studies:
        model = Model.load(study / "outputs/model", "cpu")
        mlflow.set_tracking_uri(f"sqlite:///{study / 'mlflow.db'}")
        served = mlflow.pyfunc.load_model(f"models:/{study.name}@champion")
        for entry in open_split(study, "test").entries:
            for way, answers in answer_each_way(model, served, Path(entry.row.path)).items():
                classes[way].extend(answers)
    true = classes.pop("true")
    print(f"{machine()}\n{len(true)} windows")
    for way, predicted in classes.items():
        agreement = np.mean(np.array(predicted) == classes["The file"])
        accuracy = recall_score(true, predicted, labels=sorted(set(true)), average="macro")
        print(f"{way}: {agreement:.1%} as in the file, balanced accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main([Path(argument).resolve() for argument in sys.argv[1:]])
