"""Starting a stage's script again as several processes, by torchrun and, in a SLURM job, srun."""

import logging
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import distributed
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from eegloom.core.console import USER_ERROR_STATUS, console, explain_error, log
from eegloom.core.errors import EegloomError
from eegloom.core.processes import process_tree
from eegloom.orchestration.gpus import claimed_gpus
from eegloom.orchestration.lineage import PIPELINE_RUN, pipeline_run
from eegloom.training.settings import RuntimeSettings

_ERRORS = "EEGLOOM_RANK_ERRORS"
_GPUS = "EEGLOOM_RANK_GPUS"
_RENDEZVOUS = "EEGLOOM_RENDEZVOUS"


@contextmanager
def training_process(runtime: RuntimeSettings) -> Iterator[None]:
    """Enter as a process that trains. A process that only starts others exits with their status."""
    if _ERRORS in os.environ:
        with _as_rank():
            yield
        return
    os.environ[PIPELINE_RUN] = pipeline_run()
    if runtime.hosts > 1 and "SLURM_JOB_ID" in os.environ and _RENDEZVOUS not in os.environ:
        sys.exit(_srun(runtime))
    with claimed_gpus(runtime.device, runtime.processes) as gpus:
        processes = len(gpus) or (1 if runtime.processes == "all" else runtime.processes)
        if processes * runtime.hosts > 1:
            sys.exit(_torchrun(runtime, processes, gpus))
        for number in gpus:
            torch.cuda.set_device(number)
        yield


@contextmanager
def _as_rank() -> Iterator[None]:
    if gpus := os.environ[_GPUS].split():
        torch.cuda.set_device(int(gpus[int(os.environ["LOCAL_RANK"])]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo")
    if distributed.get_rank():
        console.quiet = True
    try:
        yield
    except (EegloomError, OSError) as error:
        # All ranks may meet the same mistake; the launcher tells it once.
        (Path(os.environ[_ERRORS]) / os.environ["RANK"]).write_text(explain_error(error), "utf-8")
        sys.exit(USER_ERROR_STATUS)
    finally:
        distributed.destroy_process_group()


def _torchrun(runtime: RuntimeSettings, processes: int, gpus: list[int]) -> int:
    from torch.distributed.run import main as torchrun  # Only a launcher needs its half second.

    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    logging.getLogger("torch.distributed.elastic.multiprocessing.api").setLevel(logging.CRITICAL)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // processes)))
    log.info("Training as %d processes on each of %d hosts.", processes, runtime.hosts)
    with tempfile.TemporaryDirectory() as errors:
        os.environ |= {_ERRORS: errors, _GPUS: " ".join(map(str, gpus))}
        try:
            torchrun([f"--nproc-per-node={processes}", *_meeting_place(runtime), *sys.argv])
        except SignalException:
            raise KeyboardInterrupt from None
        except ChildFailedError as error:
            if messages := sorted(Path(errors).iterdir()):
                raise EegloomError(messages[0].read_text("utf-8")) from None
            rank, failure = error.get_first_failure()
            log.warning("Process %d ended with status %d.", rank, failure.exitcode)
            return 1
    return 0


def _meeting_place(runtime: RuntimeSettings) -> list[str]:
    if runtime.hosts == 1:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        address: str | None = f"127.0.0.1:{_free_port()}"
    elif not (address := os.environ.get(_RENDEZVOUS, runtime.rendezvous)):
        raise EegloomError(
            f"runtime.hosts is {runtime.hosts}, and this is no SLURM job. Set runtime.rendezvous "
            "to HOST:PORT of the host that runs DVC."
        )
    number = os.environ.get("NODE_RANK", os.environ.get("SLURM_NODEID", 0))
    return [
        f"--nnodes={runtime.hosts}",
        f"--node-rank={number if runtime.hosts > 1 else 0}",
        f"--rdzv-endpoint={address}",
    ]


def _srun(runtime: RuntimeSettings) -> int:
    """One launcher on each host. A batch job's own host is its first, so rank 0 is here."""
    address = runtime.rendezvous or f"{socket.gethostname()}:{_free_port()}"
    command = [
        "srun",
        f"--nodes={runtime.hosts}",
        f"--ntasks={runtime.hosts}",
        "--ntasks-per-node=1",
    ]
    command += ["--kill-on-bad-exit=1", sys.executable, *sys.argv]
    with process_tree(command, env=os.environ | {_RENDEZVOUS: address}) as srun:
        return srun.wait()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
