import subprocess
import sys

from eegloom.core.processes import process_tree
from tests.support import wait_for

STAGE = """
import pathlib, time, psutil
from eegloom.core import processes
from eegloom.training.interrupts import defer_interrupts
processes._SIGTERM_KILLS = True
processes.os.kill, kill = lambda pid, number: kill(pid, number and 9), processes.os.kill
processes.exit_when_any_ends([psutil.Process().parent()])
with defer_interrupts() as interrupt:
    pathlib.Path("started").touch()
    while not interrupt.is_set():
        time.sleep(0.01)
    pathlib.Path("saved").touch()
"""
PARENT = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]])"


def test_where_sigterm_is_a_kill_as_on_windows_a_stage_still_saves(tmp_path, monkeypatch):
    monkeypatch.setattr("eegloom.core.processes._SIGTERM_KILLS", True)
    monkeypatch.setattr("psutil.Process.terminate", lambda process: process.kill())
    command = [sys.executable, "-c", PARENT, STAGE]
    with process_tree(command, cwd=tmp_path, stderr=subprocess.DEVNULL):
        wait_for((tmp_path / "started").exists, "the stage", 30)
    assert (tmp_path / "saved").exists()
