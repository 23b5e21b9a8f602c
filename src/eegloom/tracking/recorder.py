"""Records go to disk first and to MLflow from a thread, so that MLflow never holds up a stage."""

import hashlib
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import Timeout

from eegloom.core.console import log
from eegloom.core.errors import EegloomError
from eegloom.tracking.client import mlflow_answers
from eegloom.tracking.delivery import Delivery
from eegloom.tracking.machine import MachineMonitor
from eegloom.tracking.record import ARTIFACTS, MODEL, Candidate, Point, Record, Status, append_point
from eegloom.tracking.registry import ChampionRule
from eegloom.tracking.settings import server_uri, study_lock, study_root

_SEND_EVERY_S = 5


class Recorder:
    """Writes a stage's record, curves, artifacts and model to a folder in the outbox."""

    def __init__(self, folder: Path, record: Record) -> None:
        self._folder = folder
        self.record = record
        record.save(folder)

    def update(self, **changes: Any) -> None:
        """Change fields of the record, and save it."""
        self.record = self.record.model_copy(update=changes)
        self.record.save(self._folder)

    def add_point(self, step: int, metrics: Mapping[str, float]) -> None:
        append_point(self._folder, Point(step=step, time_ms=now_ms(), figures=dict(metrics)))

    def add_artifacts(self, folder: Path) -> None:
        shutil.copytree(folder, self._folder / ARTIFACTS, dirs_exist_ok=True)

    def add_artifact(self, file: Path) -> None:
        (self._folder / ARTIFACTS).mkdir(exist_ok=True)
        shutil.copy(file, self._folder / ARTIFACTS)

    def add_model(self, folder: Path, candidate: Candidate) -> None:
        shutil.copytree(folder, self._folder / MODEL, dirs_exist_ok=True)
        self.update(candidate=candidate)


@contextmanager
def record_stage(record: Record, beats_champion: ChampionRule) -> Iterator[Recorder]:
    """Record one stage, and then deliver any records that earlier stages left.

    The run ends as finished, as failed if the block raises an error, or as killed if it is
    interrupted. `beats_champion` decides on every model that is registered on the way.
    """
    folder = _outbox() / record.id
    with study_lock(folder.name):
        recorder = Recorder(folder, record)
        delivery = Delivery(folder, beats_champion)
        stage_ended = threading.Event()
        sender = threading.Thread(
            target=_keep_sending, args=(recorder, delivery, stage_ended), daemon=True
        )
        sender.start()
        status: Status = "KILLED"
        try:
            yield recorder
            status = "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            stage_ended.set()
            sender.join()
            recorder.update(status=status, ended_ms=now_ms())
            delivered = _deliver_and_remove(folder, delivery)
    if delivered:
        deliver_waiting(beats_champion)


def deliver_waiting(beats_champion: ChampionRule) -> int:
    """Deliver the records that earlier stages left, oldest first. Return how many still wait."""
    files = sorted(_outbox().glob("*/record.json"), key=lambda file: file.stat().st_mtime)
    folders = [file.parent for file in files]
    waiting = 0
    for position, folder in enumerate(folders):
        # A locked record is being delivered by another process.
        with suppress(Timeout), study_lock(folder.name).acquire(blocking=False):
            if not folder.exists():
                continue
            with suppress(EegloomError):  # Its delivery reports a damaged record.
                record = Record.load(folder)
                if record.status == "RUNNING":  # Its lock was free, so its stage has died.
                    record.model_copy(update={"status": "KILLED"}).save(folder)
            if not _deliver_and_remove(folder, Delivery(folder, beats_champion)):
                if not mlflow_answers():
                    return waiting + len(folders) - position
                waiting += 1  # The fault is this record's, so those behind it may still arrive.
    return waiting


def now_ms() -> int:
    return round(time.time() * 1000)


def _keep_sending(recorder: Recorder, delivery: Delivery, stage_ended: threading.Event) -> None:
    """Note the machine's load and send the curves, every few seconds until the stage ends."""
    machine = MachineMonitor()
    while not stage_ended.is_set():
        with suppress(Exception):  # The last delivery tries again, and reports a failure.
            delivery.send()
        stage_ended.wait(_SEND_EVERY_S)
        with suppress(OSError):  # A full disk is for the stage to report.
            # With the clock as the step, resumed and later stages continue the curve.
            recorder.add_point(int(time.time()), machine.measure())


def _deliver_and_remove(folder: Path, delivery: Delivery) -> bool:
    """Return whether MLflow took the record. If it did not, the folder stays for a later try."""
    try:
        delivery.send()
    except Exception as error:  # No failure of MLflow or its stores may fail the stage.
        log.warning(
            "MLflow did not take a record (%.200s). It waits in %s; the next stage or "
            "`eegloom sync` delivers it.",
            error,
            folder,
        )
        return False
    shutil.rmtree(folder)
    return True


def _outbox() -> Path:
    """Return the folder in which records wait.

    Each destination has its own, so that records for a server never land in the embedded store.
    """
    uri = server_uri()
    name = hashlib.sha256(uri.encode()).hexdigest()[:12] if uri else "embedded"
    return study_root() / ".eegloom" / "outbox" / name
