"""A headset on real LSL streams, which stalls and restarts, with a listener to `eegloom live`.

It runs in a network namespace of its own: python headset.py MODEL RECORDING RECORDED_XDF
"""

import json
import socket
import subprocess
import sys
import time

import mne
import numpy as np
import pylsl

assert [name for _, name in socket.if_nameindex()] == ["lo"]
model, path, recorded = sys.argv[1:]
raw = mne.io.read_raw(path, verbose="error")
rate_hz, volts = raw.info["sfreq"], raw.get_data().T.astype(np.float32)
command = [sys.executable, "-m", "eegloom", "live", "--model", model, "--record", recorded]
live = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def listen(name):
    inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", name, timeout=90)[0], recover=False)
    inlet.open_stream(10)
    return inlet


def switch_on(source_id):
    info = pylsl.StreamInfo("headset", "EEG", len(raw.ch_names), rate_hz, "float32", source_id)
    info.set_channel_labels(raw.ch_names)
    info.set_channel_units("volts")
    outlet = pylsl.StreamOutlet(info)
    assert outlet.wait_for_consumers(30)
    return outlet


def play(outlet, start_s, seconds, late_s=0):
    """Return the time at which each answer and each command is stamped, in the recording."""
    began, size = pylsl.local_clock(), round(rate_hz / 10)
    for step in range(1, 10 * seconds + 1):
        time.sleep(max(0, began + step / 10 - pylsl.local_clock()))
        stop = round(start_s * rate_hz) + step * size
        outlet.push_chunk(
            np.ascontiguousarray(volts[stop - size : stop]), began + step / 10 - late_s
        )
    time.sleep(0.5)
    answered = [t - began + start_s for t in answers.pull_chunk()[1]]
    given = [[t - began + start_s, c] for (c,), t in zip(*commands.pull_chunk(), strict=True)]
    return {"answers": answered, "commands": given}


try:
    answers, commands = listen("eegloom-answers"), listen("eegloom-commands")
    markers = pylsl.StreamOutlet(pylsl.StreamInfo("cues", "Markers", 1, 0, "string", "cues"))
    outlet, heard = switch_on("first"), {}
    assert markers.wait_for_consumers(30)
    time.sleep(1)
    markers.push_sample(["slow"], pylsl.local_clock() + 1)
    heard["at first"] = play(outlet, 0, 19)
    time.sleep(2.5)
    heard["late"] = play(outlet, 19, 4, late_s=2)
    del outlet
    time.sleep(1)
    outlet = switch_on("second")
    heard["again"] = play(outlet, 23, 6)
finally:
    live.terminate()
print(json.dumps(heard | {"log": live.communicate()[1], "status": live.returncode}))
