"""Runs a trainer in processes of its own, one for each GPU, so that the GPUs are free again when it ends.

They meet through a file. `torchrun` would listen on every interface.
"""

import ctypes
import gc
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from sequent_runtime.errors import InfrastructureError, UserError
from sequent_runtime.sandbox.capacity import usable_cores
from sequent_runtime.sandbox.limits import die_with_parent
from sequent_runtime.serving.settings import ServeSettings
from sequent_training.settings import Machine

_PATIENCE = timedelta(hours=2)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def gpus_of(machine: Machine) -> list[str]:
    """As `CUDA_VISIBLE_DEVICES` names them. None, on a machine without."""
    import torch

    return (
        [name for (name,) in ServeSettings(gpus=machine.gpus).gpu_groups()]
        if torch.cuda.is_available()
        else []
    )


def launch(work: Callable[[], None], gpus: list[str], processes: int) -> None:
    """`work` must pickle. On a CPU, a single process is this one."""
    if not gpus and processes == 1:
        with keeping_freed_memory():
            work()
        return
    environment = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", **os.environ}
    environment |= {"CUDA_VISIBLE_DEVICES": ",".join(gpus), "PYTHONPATH": os.pathsep.join(sys.path)}
    environment.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // processes)))
    with tempfile.TemporaryDirectory() as meeting:
        (Path(meeting) / "work").write_bytes(pickle.dumps(work))
        command, ranks = [sys.executable, "-m", __name__, meeting, str(os.getpid())], []
        try:
            for rank in range(processes):
                place = {
                    "RANK": rank,
                    "LOCAL_RANK": rank,
                    "WORLD_SIZE": processes,
                    "LOCAL_WORLD_SIZE": processes,
                }
                own = {name: str(value) for name, value in place.items() if processes > 1}
                ranks.append(
                    subprocess.Popen(command, env=environment | own, stdout=2, start_new_session=True)
                )
            while None in (endings := [rank.poll() for rank in ranks]) and not any(endings):
                time.sleep(0.1)
        finally:
            for process in ranks:
                process.kill()
                process.wait()
        if (failure := Path(meeting) / "failure").exists():
            raise UserError(failure.read_text())
        if any(endings):
            status = next(filter(None, endings))
            raise InfrastructureError(
                f"a training process ended with status {status}. The same command resumes"
            )


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc hands large tensors back to the kernel at every step, which halves the speed on a CPU."""
    libc = ctypes.CDLL(None)
    if os.environ.get("CUDA_VISIBLE_DEVICES") or not hasattr(libc, "malloc_trim"):
        yield
        return
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, 2**16)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
        gc.collect()
        libc.malloc_trim(0)


def _main(meeting: Path, parent: int) -> None:
    die_with_parent(parent)
    if "WORLD_SIZE" in os.environ:
        import torch

        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        if torch.cuda.is_available():
            torch.cuda.set_device(rank)
        backend = "nccl" if torch.cuda.is_available() else "gloo"
        torch.distributed.init_process_group(backend, f"file://{meeting}/store", _PATIENCE, size, rank)
    try:
        with keeping_freed_memory():
            pickle.loads((meeting / "work").read_bytes())()
    except (UserError, InfrastructureError, OSError) as error:
        (meeting / "failure").write_text(str(error))
        os._exit(1)
    if "WORLD_SIZE" in os.environ:
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
