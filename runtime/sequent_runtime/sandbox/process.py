"""The pool's handle on one worker process."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from enum import Enum
from typing import TypeVar

import anyio
import msgspec
import psutil
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from sequent_runtime.errors import InfrastructureError
from sequent_runtime.sandbox.protocol import HEADER, OUT_OF_MEMORY, Ready, Reply, Setup, frame

Received = TypeVar("Received", Ready, Reply)

_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from sequent_runtime.sandbox.worker import main; main(int(sys.argv[1]))"
)
_ENVIRONMENT = {
    # Each further arena would reserve 64 MB of the address space that the memory limit counts.
    "MALLOC_ARENA_MAX": "1",
    # A new context then reuses the pages of the last one. The worker gives them back when it tidies.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
}
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")  # Some Pythons cannot start without.
_PATIENT_NICENESS = 10
_STALL_LOOKS = 5


class Ending(Enum):
    DONE = "done"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    CRASHED = "crashed"
    STALLED = "stalled"
    KILLED = "killed"
    """By someone else, so no fault of the request."""
    RETIRED = "retired"


_ENDINGS = {
    0: Ending.RETIRED,
    OUT_OF_MEMORY: Ending.MEMORY,
    -signal.SIGABRT: Ending.MEMORY,  # How C++ ends when an allocation fails where nothing may throw.
    -signal.SIGPROF: Ending.TIMEOUT,
    -signal.SIGXCPU: Ending.TIMEOUT,
    **dict.fromkeys((-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE), Ending.CRASHED),
}


class WorkerDied(Exception):
    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class WorkerProcess:
    def __init__(self, process: "subprocess.Popen[bytes]", channel: SocketStream) -> None:
        self._process, self._requests = process, channel
        self._replies = BufferedByteReceiveStream(channel)
        self._awaited = False
        self._looks_asleep = 0
        self.confined = False

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def send(self, message: Setup | list[bytes]) -> None:
        # A dead worker is reported by `receive`.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            await self._requests.send(frame(message))

    async def receive(self, kind: type[Received]) -> Received:
        try:
            (size,) = HEADER.unpack(await self._replies.receive_exactly(HEADER.size))
            return msgspec.msgpack.decode(await self._replies.receive_exactly(size), type=kind)
        except (anyio.IncompleteRead, anyio.BrokenResourceError, OSError):
            status = await self.wait()
        if self._looks_asleep >= _STALL_LOOKS:
            raise WorkerDied(Ending.STALLED)
        raise WorkerDied(_ENDINGS.get(status, Ending.KILLED if status < 0 else Ending.CRASHED))

    def expect_work(self, awaited: bool) -> None:
        self._awaited, self._looks_asleep = awaited, 0

    def end_if_stalled(self) -> None:
        """The wall-clock backstop. A worker that waits for a core is runnable, so load never trips it."""
        if not self._awaited:
            return
        with suppress(psutil.Error):
            running = psutil.Process(self.pid).status() == psutil.STATUS_RUNNING
            self._looks_asleep = 0 if running else self._looks_asleep + 1
        if self._looks_asleep >= _STALL_LOOKS:
            self.kill()

    def kill(self) -> None:
        self._process.kill()

    async def wait(self) -> int:
        """For a process that is ending."""
        while (status := self._process.poll()) is None:
            await anyio.sleep(0.001)
        return status


@asynccontextmanager
async def start_worker(setup: Setup) -> AsyncIterator[WorkerProcess]:
    """A warm worker that ends with the block. Raises `WorkerDied` if it is killed while starting."""
    command = [sys.executable, "-I", "-S", "-c", _BOOT, str(os.getpid()), *map(os.path.abspath, sys.path)]
    environment = _ENVIRONMENT | {name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ}
    ours, theirs = socket.socketpair()
    with theirs, anyio.CancelScope(shield=True):
        channel = await SocketStream.from_socket(ours)
        # Not through the event loop: uvloop would fork, at a cost that grows with our memory.
        process = subprocess.Popen(
            command,
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=subprocess.PIPE,
            env=environment,
            cwd="/",
        )
    assert process.stderr
    worker = WorkerProcess(process, channel)
    try:
        if setup.patient:
            with suppress(OSError):
                niceness = os.getpriority(os.PRIO_PROCESS, 0) + _PATIENT_NICENESS
                os.setpriority(os.PRIO_PROCESS, worker.pid, niceness)
        await worker.send(setup)
        try:
            worker.confined = (await worker.receive(Ready)).confined
        except WorkerDied as death:
            if death.ending is Ending.KILLED:
                raise
            complaint = process.stderr.read().decode(errors="replace")
            raise InfrastructureError(
                f"a worker process could not start ({death.ending.value}): {complaint.strip()[-500:]}"
            ) from None
        yield worker
    finally:
        worker.kill()
        process.stderr.close()
        with anyio.CancelScope(shield=True):
            await channel.aclose()
            await worker.wait()
