"""`eegloom live`, with sources that misbehave."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import mne
import numpy as np
import pytest
from rich.console import Console

from eegloom.model.live.display import Panel
from eegloom.model.live.session import Session
from eegloom.model.live.source import Arrival, Description
from eegloom.recordings.read import read_recording

ONLY_LOOPBACK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_real_streams_come_late_stall_lag_and_reconnect(bci, tmp_path):
    if subprocess.run(["env", *ONLY_LOOPBACK, "true"], capture_output=True).returncode:
        pytest.skip("LSL uses multicast, and no network with only loopback can be made here")
    script, recorded = Path(__file__).with_name("headset.py"), tmp_path / "x.xdf"
    command = [sys.executable, script, bci.folder / "model", bci.test_file, recorded]
    done = subprocess.run([*ONLY_LOOPBACK, *command], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    heard, cues = json.loads(done.stdout), mne.read_annotations(bci.test_file)
    given = heard["at first"]["commands"]
    assert given, heard["log"]
    assert any(cues.description[np.searchsorted(cues.onset, t) - 1] == c for t, c in given)
    assert heard["late"] == {"answers": [], "commands": []}
    assert len(heard["again"]["answers"]) > 5
    for words in ("Reading markers from cues", "stalled", "too late", "is lost", "reconnected"):
        assert words in heard["log"]
    assert heard["status"] == 0
    recording = read_recording(recorded)
    assert len(recording.segments) == 3
    assert [event.codes[0] for event in recording.event_sources[1]()] == ["slow"]


@pytest.fixture
def session(bci):
    """A session whose clock the test sets, with the answers that it gives."""
    recording, answers = read_recording(bci.test_file), []
    samples, rate_hz = recording.excerpt(), int(recording.rate_hz)
    source = SimpleNamespace(
        description=Description("headset", rate_hz, recording.montage.channels), now_s=lambda: 0
    )
    panel = Panel()
    made = Session(bci.model, source, [answers.append, panel], is_cued=False)

    def deliver(start_s, stop_s, now_s, change=lambda microvolts: microvolts):
        rows = np.arange(round(start_s * rate_hz), round(stop_s * rate_hz))
        source.now_s = lambda: now_s
        answers.clear()
        made.take(Arrival(change(samples[:, rows]), rows / rate_hz, []))
        console = Console(width=100)
        with console.capture() as shown:
            console.print(panel.draw(made.status, made.electrodes))
        return list(answers), shown.get()

    return deliver


def test_of_a_backlog_only_the_fresh_answers_are_given(session):
    session(0, 3, 3)
    answers, _ = session(3, 60, 60)
    assert 0 < len(answers) <= 3
    assert all(answer.time_s >= 59.5 and answer.answered for answer in answers)


def test_the_panel_shows_a_bad_electrode_and_no_old_answer(session, bci):
    is_alive = np.array(read_recording(bci.test_file).montage.channels) != "O2"
    answers, shown = session(0, 3, 3, lambda microvolts: microvolts * is_alive[:, None])
    assert answers[-1].answered
    assert "O2 (bad)" in shown
    assert "rest" in shown
    _, shown = session(3, 3, 9)
    assert "stalled" in shown
    assert "No answer" in shown


def test_a_session_outlives_samples_of_an_impossible_size(session, caplog):
    assert not session(0, 3, 3, lambda microvolts: microvolts * 1e4)[0]
    assert "typical amplitude" in caplog.text
    assert session(3, 6, 6)[0][-1].answered
