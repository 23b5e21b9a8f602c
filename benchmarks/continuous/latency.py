"""The time from a window's last sample to its answer, over real Lab Streaming Layer streams."""

import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.studies import start
from eegloom.core.arrays import Array
from eegloom.model import Model
from eegloom.recordings.read import read_recording

_SECONDS = 150


def time_answers(folder: Path, path: Path, chunk_ms: str = "10") -> None:
    """The time includes what a sample waits for the rest of its chunk, before it is sent."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Streams are found by multicast. Run this in a network with only loopback.")
    import pylsl

    model = Model.load(folder, "cpu")
    recording = read_recording(path, model.config.preprocess)
    rate_hz, channels = recording.rate_hz, list(recording.montage.channels)
    info = pylsl.StreamInfo("headset", "EEG", len(channels), rate_hz, "float32", "headset")
    info.set_channel_labels(channels)
    info.set_channel_units("microvolts")
    outlet, samples = pylsl.StreamOutlet(info), recording.excerpt(_SECONDS).T
    stride = [] if model.decision.rule.event_rule else ["--stride", 0.25]
    live = start(Path(), "eegloom", "live", "--model", folder, "--set", "gain=1", *stride)
    inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", "eegloom-answers", timeout=60)[0])
    inlet.open_stream()
    outlet.wait_for_consumers(60)

    def play(samples: Array) -> None:
        began, size = pylsl.local_clock(), round(float(chunk_ms) / 1000 * rate_hz)
        for stop in range(size, len(samples), size):
            time.sleep(max(0, began + stop / rate_hz - pylsl.local_clock()))
            outlet.push_chunk(
                np.ascontiguousarray(samples[stop - size : stop]), began + stop / rate_hz
            )

    (player := threading.Thread(target=play, args=[samples])).start()
    delays_ms = []
    while player.is_alive():
        if end_s := inlet.pull_sample(1)[1]:
            delays_ms.append(1000 * (pylsl.local_clock() - end_s + 1 / rate_hz))
    live.terminate()
    live.wait()
    median, slow = np.percentile(delays_ms, [50, 99])
    print(
        f"{len(model.channels)} electrodes, {len(delays_ms)} answers: {median:.1f} ms after the "
        f"window's last sample, and 1 in 100 over {slow:.1f} ms."
    )
