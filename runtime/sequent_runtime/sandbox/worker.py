"""The main loop of a worker process. A worker that exits with status 0 is asking to be replaced."""

import os
import resource
import select
from collections.abc import Iterator
from importlib import import_module
from typing import Protocol

import msgspec

from sequent_runtime.sandbox import limits, seccomp
from sequent_runtime.sandbox.protocol import HEADER, OUT_OF_MEMORY, Ready, Reply, Setup, frame

QUICK_CPU_SECONDS = 0.06
"""The hard stop for a quick attempt. A job gives up by itself well before it, and so keeps its worker."""

_IDLE_MS = 200
_GROWTH_MB = 6


class Job(Protocol):
    """The work that a pool's processes do. It is built from `Setup`, and must import all it needs."""

    def attempt(self, request: bytes) -> bytes | None:
        """The whole result, or None if it takes more than a moment."""

    def run(self, request: bytes) -> Iterator[bytes]:
        """The result in parts, however long it takes."""

    def rest(self) -> None:
        """Go back to the memory that the job holds when it is warm and idle."""


class _Worker:
    def __init__(self) -> None:
        # The pipes move off the standard descriptors, where a native library may print.
        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        self._arrivals = select.poll()
        self._arrivals.register(self._requests, select.POLLIN)
        self._setup = setup = msgspec.msgpack.decode(self._receive(), type=Setup)
        self._cpu = limits.CpuLimit(
            setup.cpu_seconds if setup.patient else min(setup.cpu_seconds, QUICK_CPU_SECONDS)
        )
        module, name = setup.job.split(":")
        self._job: Job = getattr(import_module(module), name)(setup)
        self._memory = limits.Memory()
        self._memory.allow(setup.memory_mb)
        self._job.rest()
        self._memory.trim()
        self._resting_mb = self._memory.private_mb()

    def serve(self) -> None:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(nowhere, descriptor)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self._send(Ready(seccomp.confine()))
        decode = msgspec.msgpack.Decoder(list[bytes]).decode
        while True:
            requests = decode(self._receive())
            if self._setup.patient:
                self._run(requests[0])
            else:
                self._attempt(requests)
            # A patient worker tidies at once, so that its next call has all of its memory.
            if self._setup.patient or not self._arrivals.poll(_IDLE_MS):
                self._tidy()

    def _attempt(self, requests: list[bytes]) -> None:
        parts = []
        for request in requests:
            self._cpu.arm()
            parts.append(self._job.attempt(request))
        self._cpu.disarm()
        self._send(Reply(parts))

    def _run(self, request: bytes) -> None:
        self._cpu.arm()
        for part in self._job.run(request):
            self._send(Reply([part], last=False))
        self._cpu.disarm()
        self._send(Reply([]))

    def _tidy(self) -> None:
        self._job.rest()
        self._memory.trim()
        if self._memory.private_mb() > self._resting_mb + _GROWTH_MB:
            os._exit(0)

    def _receive(self) -> bytes:
        header = self._requests.read(HEADER.size)
        if len(header) < HEADER.size:
            os._exit(0)
        return self._requests.read(HEADER.unpack(header)[0])

    def _send(self, message: Ready | Reply) -> None:
        self._replies.write(frame(message))
        self._replies.flush()


def main(parent: int) -> None:
    os.setpgid(0, 0)  # Ctrl-C is for the parent, which then ends its workers.
    limits.die_with_parent(parent)
    try:
        _Worker().serve()
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
