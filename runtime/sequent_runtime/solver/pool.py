"""`SolverPool`: run untrusted SMT-LIB from an event loop."""

from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager
from types import TracebackType
from typing import Self

import msgspec

from sequent_runtime.sandbox.capacity import default_workers
from sequent_runtime.sandbox.pool import Call, WorkerPool, open_pool
from sequent_runtime.sandbox.process import Ending
from sequent_runtime.sandbox.protocol import Setup
from sequent_runtime.solver.limits import MAX_RLIMIT, MAX_SCRIPT_BYTES, SolverLimits
from sequent_runtime.solver.result import Printed, SolveResult
from sequent_runtime.terminal import note

_DEFAULTS = SolverLimits()
_decode = msgspec.msgpack.Decoder(list[Printed]).decode


class SolverPool:
    """Sandboxed Z3 workers, for use with `async with`.

    `timeout` is CPU seconds and `memory` is megabytes, both for each call. `rlimit` is Z3's own budget
    for each check, which repeats across machines. `reference` turns the fast path off.
    """

    def __init__(
        self,
        *,
        workers: int | None = None,
        timeout: float = _DEFAULTS.timeout,
        memory: int = _DEFAULTS.memory,
        rlimit: int | None = None,
        reference: bool = False,
    ) -> None:
        if workers is not None and workers < 1:
            raise ValueError("workers must be at least 1")
        msgspec.convert({"timeout": timeout, "memory": memory, "rlimit": rlimit}, SolverLimits)
        self.workers = workers or default_workers(memory)
        self._setup = Setup(
            "sequent_runtime.solver.job:Z3Job", msgspec.msgpack.encode(rlimit is None), timeout, memory
        )
        self._rlimit = rlimit or MAX_RLIMIT
        self._reference = reference
        self._opened: AbstractAsyncContextManager[WorkerPool]
        self._pool: WorkerPool | None = None

    async def __aenter__(self) -> Self:
        self._opened = open_pool(self._setup, self.workers)
        self._pool = await self._opened.__aenter__()
        if "kernel" not in self.layers:
            note("This system has no seccomp filter, so the allow-list is the sandbox's only layer.")
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool | None:
        self._pool = None
        return await self._opened.__aexit__(kind, error, trace)

    @property
    def layers(self) -> tuple[str, ...]:
        """The containment layers that are on."""
        return ("allow-list", "kernel") if self._open_pool().quick.confined else ("allow-list",)

    @property
    def waiting(self) -> int:
        """Calls that no worker has yet."""
        return sum(len(lane.queue) for lane in self._open_pool().lanes)

    @property
    def pids(self) -> list[int]:
        return [worker.pid for lane in self._open_pool().lanes for worker in lane.workers]

    async def solve(self, script: str, *, budget: int | None = None) -> SolveResult:
        """Run a script. Whatever is wrong with it is reported in the result, not raised.

        `budget` lowers `rlimit` for this call: a check that needs more steps says `unknown`.
        """
        call = self._submit(script, budget)
        try:
            return self._result(call, await call.wait())
        finally:
            call.abandon()

    async def solve_all(self, scripts: Iterable[str]) -> AsyncIterator[SolveResult]:
        """Run scripts side by side, and yield their results in order."""
        calls = deque(map(self._submit, scripts))
        try:
            while calls:
                ending = await calls[0].wait()
                yield self._result(calls.popleft(), ending)
        finally:
            for call in calls:
                call.abandon()

    def _open_pool(self) -> WorkerPool:
        if not self._pool:
            raise RuntimeError("the pool is not open: use it inside `async with SolverPool() as pool`")
        return self._pool

    def _submit(self, script: str, budget: int | None = None) -> Call:
        text = encode_script(script)
        if len(text) > MAX_SCRIPT_BYTES:
            refusal = Printed("void", f'(error "the script is over the limit of {MAX_SCRIPT_BYTES} bytes")')
            return Call(b"", [msgspec.msgpack.encode([refusal])], Ending.DONE)
        request = min(budget or self._rlimit, self._rlimit).to_bytes(4) + text
        return self._open_pool().submit(request, patient=self._reference)

    def _result(self, call: Call, ending: Ending) -> SolveResult:
        printed = [item for part in call.parts for item in _decode(part)]
        if ending is Ending.MEMORY:
            printed.append(
                Printed("memory", f'(error "out of memory: the limit is {self._setup.memory_mb} MB")')
            )
        elif ending is Ending.CRASHED:
            printed.append(Printed("void", '(error "Z3 crashed on this script; try another encoding")'))
        elif ending is not Ending.DONE:
            printed.append(
                Printed("timeout", f'(error "timeout: the limit is {self._setup.cpu_seconds:g} s")')
            )
        return SolveResult.of(printed)


def encode_script(script: str) -> bytes:
    """The bytes that `Printed.offset` counts."""
    return script.removeprefix("\ufeff").encode(errors="replace")
