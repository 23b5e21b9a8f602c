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
from eegloom.tracking.delivery import Delivery
from eegloom.tracking.record import ARTIFACTS, MODEL, Candidate, Point, Record, Status, append_point
from eegloom.tracking.registry import ChampionRule
from eegloom.tracking.settings import lock, server_uri, study_root

_SEND_EVERY_S = 5


class Recorder:
    def __init__(self, folder: Path, record: Record) -> None:
        self._folder, self.record = folder, record
        record.save(folder)

    def update(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update=changes)
        self.record.save(self._folder)

    def add_point(self, step: int, figures: Mapping[str, float]) -> None:
        append_point(self._folder, Point(step=step, time_ms=now_ms(), figures=dict(figures)))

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
    """Record one stage. Its run ends as finished, failed or killed, as the block does."""
    folder = _outbox() / record.id
    with lock(folder.name):
        recorder = Recorder(folder, record)
        delivery = Delivery(folder, beats_champion)
        done = threading.Event()
        sender = threading.Thread(target=_keep_sending, args=(delivery, done), daemon=True)
        sender.start()
        status: Status = "KILLED"
        try:
            yield recorder
            status = "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            done.set()
            sender.join()
            recorder.update(status=status, ended_ms=now_ms())
            delivered = _finish(folder, delivery)
    if delivered:
        deliver_waiting(beats_champion)


def deliver_waiting(beats_champion: ChampionRule) -> int:
    """Deliver what earlier stages left, oldest first. Return how many records still wait."""
    folders = sorted(_outbox().glob("*/record.json"), key=lambda path: path.stat().st_mtime)
    for done, folder in enumerate(path.parent for path in folders):
        with suppress(Timeout), lock(folder.name).acquire(blocking=False):
            if not folder.exists():
                continue
            # With its lock free, the stage that wrote this is gone.
            if (record := Record.load(folder)).status == "RUNNING":
                record.model_copy(update={"status": "KILLED"}).save(folder)
            if not _finish(folder, Delivery(folder, beats_champion)):
                return len(folders) - done
    return 0


def now_ms() -> int:
    return round(time.time() * 1000)


def _keep_sending(delivery: Delivery, done: threading.Event) -> None:
    while not done.is_set():
        with suppress(Exception):  # `_finish` tries again, and reports.
            delivery.send()
        done.wait(_SEND_EVERY_S)


def _finish(folder: Path, delivery: Delivery) -> bool:
    try:
        delivery.send()
    except Exception as error:  # Whatever ails MLflow or its stores, the stage's work is good.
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
    """One for each destination, so that records for a server never land in the embedded store."""
    uri = server_uri()
    name = hashlib.sha256(uri.encode()).hexdigest()[:12] if uri else "embedded"
    return study_root() / ".eegloom" / "outbox" / name
