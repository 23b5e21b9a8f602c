"""Run a training stage as several processes.

The process that DVC starts becomes a launcher: it runs the same script again under torchrun, once
for each rank. If a SLURM job has other hosts, it first starts a launcher on each of them by srun.
"""

import logging
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import torch
from torch import distributed
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.rendezvous import rendezvous

from eegloom.core.console import INTERRUPTED_STATUS, USER_ERROR_STATUS, console, explain_error, log
from eegloom.core.errors import EegloomError
from eegloom.orchestration.cluster import slurm
from eegloom.orchestration.cluster.gpus import claim_gpus
from eegloom.orchestration.cluster.network import choose_gloo_interface, free_port
from eegloom.orchestration.stage.lineage import PIPELINE_RUN, pipeline_run
from eegloom.training.settings import RuntimeSettings

# A launcher passes these environment variables to the processes that it starts.
_ERROR_FOLDER = "EEGLOOM_RANK_ERRORS"
_GPUS = "EEGLOOM_RANK_GPUS"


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
    if slurm.needs_srun(runtime.hosts):
        sys.exit(slurm.run_on_hosts(runtime.hosts))
    with claim_gpus(runtime.device, runtime.processes) as gpus:
        processes = len(gpus) or (1 if runtime.processes == "all" else runtime.processes)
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
    store, rank, ranks = next(rendezvous("env://"))
    choose_gloo_interface(store, is_last_rank=rank == ranks - 1)
    backend = "cpu:gloo,cuda:nccl" if gpus else "gloo"
    distributed.init_process_group(backend, store=store, rank=rank, world_size=ranks)
    if rank != 0:
        console.quiet = True
    try:
        yield
    except (EegloomError, OSError) as error:
        # All ranks may meet the same mistake, so they leave it to the launcher to report once.
        message_file = Path(os.environ[_ERROR_FOLDER]) / os.environ["RANK"]
        message_file.write_text(explain_error(error), "utf-8")
        _exit_alone(USER_ERROR_STATUS)
    except KeyboardInterrupt:
        _exit_alone(INTERRUPTED_STATUS)
    except BaseException:
        traceback.print_exc()
        _exit_alone(1)
    distributed.destroy_process_group()


def _exit_alone(status: int) -> NoReturn:
    """End this rank with no clean-up, so that torchrun ends the others.

    Destroying NCCL's process group needs all ranks, and the others are still waiting for this one.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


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
        return ["--nnodes=1", "--node-rank=0", f"--rdzv-endpoint=127.0.0.1:{free_port()}"]
    address = runtime.rendezvous or slurm.rendezvous()
    if not address:
        raise EegloomError(
            f"runtime.hosts is {runtime.hosts}, and this is no SLURM job. Set runtime.rendezvous "
            "to HOST:PORT of the host that runs DVC."
        )
    node_rank = os.environ.get("NODE_RANK", os.environ.get("SLURM_NODEID", "0"))
    return [f"--nnodes={runtime.hosts}", f"--node-rank={node_rank}", f"--rdzv-endpoint={address}"]
