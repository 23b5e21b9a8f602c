"""Run a training stage as several processes.

The process that DVC starts becomes a launcher: it runs the same script again under torchrun, once
for each rank. In a SLURM job with several hosts, it first starts a launcher on each host by srun.
"""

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
from eegloom.orchestration.gpus import claim_gpus
from eegloom.orchestration.lineage import PIPELINE_RUN, pipeline_run
from eegloom.training.settings import RuntimeSettings

# A launcher passes these environment variables to the processes that it starts.
_ERROR_FOLDER = "EEGLOOM_RANK_ERRORS"
_GPUS = "EEGLOOM_RANK_GPUS"
_RENDEZVOUS = "EEGLOOM_RENDEZVOUS"


@contextmanager
def training_process(runtime: RuntimeSettings) -> Iterator[None]:
    """Run the block in each process that trains.

    A launcher never enters the block. It exits with the status of the processes that it started.
    """
    if _ERROR_FOLDER in os.environ:
        with _join_process_group():
            yield
        return
    os.environ[PIPELINE_RUN] = pipeline_run()
    if runtime.hosts > 1 and "SLURM_JOB_ID" in os.environ and _RENDEZVOUS not in os.environ:
        sys.exit(_launch_on_hosts(runtime))
    with claim_gpus(runtime.device, runtime.processes) as gpus:
        processes = 1 if runtime.processes == "all" else runtime.processes
        if gpus:
            processes = len(gpus)
        if processes * runtime.hosts > 1:
            sys.exit(_launch_ranks(runtime, processes, gpus))
        if gpus:
            torch.cuda.set_device(gpus[0])
        yield


@contextmanager
def _join_process_group() -> Iterator[None]:
    """Run the block as one of torchrun's ranks. Only rank 0 prints."""
    gpus = os.environ[_GPUS].split()
    if gpus:
        torch.cuda.set_device(int(gpus[int(os.environ["LOCAL_RANK"])]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo")
    if distributed.get_rank() != 0:
        console.quiet = True
    try:
        yield
    except (EegloomError, OSError) as error:
        # All ranks may meet the same mistake, so they leave it to the launcher to report once.
        message_file = Path(os.environ[_ERROR_FOLDER]) / os.environ["RANK"]
        message_file.write_text(explain_error(error), "utf-8")
        sys.exit(USER_ERROR_STATUS)
    finally:
        distributed.destroy_process_group()


def _launch_ranks(runtime: RuntimeSettings, processes: int, gpus: list[int]) -> int:
    """Run this script as `processes` ranks under torchrun, and return the exit status."""
    from torch.distributed.run import main as torchrun  # It takes half a second to import.

    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    logging.getLogger("torch.distributed.elastic.multiprocessing.api").setLevel(logging.CRITICAL)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // processes)))
    log.info("Training as %d processes on each of %d hosts.", processes, runtime.hosts)
    with tempfile.TemporaryDirectory() as error_folder:
        os.environ |= {_ERROR_FOLDER: error_folder, _GPUS: " ".join(map(str, gpus))}
        try:
            torchrun([f"--nproc-per-node={processes}", *_rendezvous_options(runtime), *sys.argv])
        except SignalException:
            raise KeyboardInterrupt from None
        except ChildFailedError as error:
            if messages := sorted(Path(error_folder).iterdir()):
                raise EegloomError(messages[0].read_text("utf-8")) from None
            rank, failure = error.get_first_failure()
            log.warning("Process %d ended with status %d.", rank, failure.exitcode)
            return 1
    return 0


def _rendezvous_options(runtime: RuntimeSettings) -> list[str]:
    """Return the options that tell torchrun where the hosts meet, and which host this is."""
    if runtime.hosts == 1:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        return ["--nnodes=1", "--node-rank=0", f"--rdzv-endpoint=127.0.0.1:{_free_port()}"]
    address = os.environ.get(_RENDEZVOUS, runtime.rendezvous)
    if not address:
        raise EegloomError(
            f"runtime.hosts is {runtime.hosts}, and this is no SLURM job. Set runtime.rendezvous "
            "to HOST:PORT of the host that runs DVC."
        )
    node_rank = os.environ.get("NODE_RANK", os.environ.get("SLURM_NODEID", "0"))
    return [f"--nnodes={runtime.hosts}", f"--node-rank={node_rank}", f"--rdzv-endpoint={address}"]


def _launch_on_hosts(runtime: RuntimeSettings) -> int:
    """Run this script once on each host by srun, and return the exit status.

    A batch job runs on the first of its hosts, so rank 0 is on this one.
    """
    address = runtime.rendezvous or f"{socket.gethostname()}:{_free_port()}"
    command = [
        "srun",
        f"--nodes={runtime.hosts}",
        f"--ntasks={runtime.hosts}",
        "--ntasks-per-node=1",
        "--kill-on-bad-exit=1",
        sys.executable,
        *sys.argv,
    ]
    with process_tree(command, env=os.environ | {_RENDEZVOUS: address}) as srun:
        return srun.wait()


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])
