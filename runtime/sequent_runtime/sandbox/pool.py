"""Two lanes of worker processes, so that slow calls never hold up quick ones.

Every call first gets a moment in the quick lane. One that needs longer starts again in the patient
lane, at low priority and with its full limits. Only the patient lane's word is final: a call is
blamed for a timeout, a lack of memory or a crash only when it had a patient worker to itself.
"""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import anyio
import msgspec
from anyio.abc import TaskGroup

from sequent_runtime.errors import InfrastructureError
from sequent_runtime.sandbox.process import Ending, WorkerDied, WorkerProcess, start_worker
from sequent_runtime.sandbox.protocol import Reply, Setup
from sequent_runtime.tasks import background

PATIENT_PER_QUICK = 3
"""More patient workers than cores, so that a call of a second need not wait for those of thirty."""

_BATCH_CALLS = 32
_BATCH_BYTES = 60_000
_MOST_KILLS = 50
_LOOK_SECONDS = 1.0


@dataclass(slots=True, eq=False)
class Call:
    request: bytes
    parts: list[bytes] = field(default_factory=list)
    ending: Ending | None = None
    abandoned: bool = False
    suspected: bool = False
    """It was on a worker that died. In the quick lane it now runs alone, and in the other has no retry."""
    kills: int = 0
    patient_worker: WorkerProcess | None = None
    finished: anyio.Event | None = None

    async def wait(self) -> Ending:
        if self.ending is None:
            self.finished = anyio.Event()
            await self.finished.wait()
        assert self.ending
        if self.ending is Ending.KILLED:
            raise InfrastructureError(f"worker processes were killed {self.kills} times during one call")
        return self.ending

    def abandon(self) -> None:
        """Free whatever the call still holds. Harmless once it has ended."""
        self.abandoned = True
        if self.patient_worker:
            self.patient_worker.kill()

    def end(self, ending: Ending) -> None:
        self.ending = ending
        if self.finished:
            self.finished.set()


class _Lane:
    """A queue and the workers that drain it. They start as they are needed."""

    def __init__(self, setup: Setup, size: int, tasks: TaskGroup) -> None:
        self._setup, self._size, self._tasks = setup, size, tasks
        self._started = 0
        self._sleepers: list[anyio.Event] = []
        self.queue: deque[Call] = deque()
        self.workers: set[WorkerProcess] = set()
        self.warm = anyio.Event()
        self.confined = False

    def put(self, call: Call, *, first: bool = False) -> None:
        (self.queue.appendleft if first else self.queue.append)(call)
        if self._sleepers:
            self._sleepers.pop().set()
        else:
            self.grow()

    def grow(self) -> None:
        if self._started < self._size:
            self._started += 1
            self._tasks.start_soon(self._keep_a_worker)

    def replace_retired(self) -> None:
        """A worker may end while idle. The next call should not have to wait for another to start."""
        if not all(worker.alive for worker in self.workers):
            while self._sleepers:
                self._sleepers.pop().set()

    async def _keep_a_worker(self) -> None:
        while True:
            with suppress(WorkerDied):
                async with start_worker(self._setup) as worker:
                    self.confined = worker.confined
                    self.warm.set()
                    self.workers.add(worker)
                    try:
                        await self._feed(worker)
                    finally:
                        self.workers.remove(worker)

    async def _feed(self, worker: WorkerProcess) -> None:
        while worker.alive:
            if batch := self._take():
                worker.expect_work(True)
                await self._serve(worker, batch)
                worker.expect_work(False)
            else:
                self._sleepers.append(wake := anyio.Event())
                await wake.wait()
        if self.queue and self._sleepers:
            self._sleepers.pop().set()  # Pass on the wake-up that this worker was too dead to use.

    def _take(self) -> list[Call]:
        # A long queue is served in batches, which saves most of the cost of waking two processes a call.
        most = 1 if self._setup.patient else min(_BATCH_CALLS, -(-len(self.queue) // self._size))
        batch: list[Call] = []
        size = 0
        while self.queue and len(batch) < most:
            call = self.queue[0]
            size += len(call.request)
            if batch and (call.suspected or batch[0].suspected or size > _BATCH_BYTES):
                break
            self.queue.popleft()
            if not call.abandoned:
                batch.append(call)
        return batch

    async def _serve(self, worker: WorkerProcess, batch: list[Call]) -> None:
        raise NotImplementedError

    def _retry(self, call: Call, ending: Ending) -> None:
        call.parts.clear()
        call.kills += ending is Ending.KILLED
        if call.kills >= _MOST_KILLS:
            call.end(Ending.KILLED)
        elif not call.abandoned:
            self.put(call, first=True)


class _PatientLane(_Lane):
    async def _serve(self, worker: WorkerProcess, batch: list[Call]) -> None:
        (call,) = batch
        call.patient_worker = worker
        try:
            await worker.send([call.request])
            while not (reply := await worker.receive(Reply)).last:
                call.parts += filter(None, reply.parts)
            call.end(Ending.DONE)
        except WorkerDied as death:
            self._judge(call, death.ending)
            raise
        finally:
            call.patient_worker = None

    def _judge(self, call: Call, ending: Ending) -> None:
        if ending in (Ending.KILLED, Ending.RETIRED):
            self._retry(call, ending)
        elif ending is Ending.TIMEOUT or call.suspected:
            call.end(ending)
        else:
            # The worker's past or a stray signal may be the cause, so the fault has to happen twice.
            call.suspected = True
            self._retry(call, ending)


class _QuickLane(_Lane):
    def __init__(self, setup: Setup, size: int, tasks: TaskGroup, patient: _PatientLane) -> None:
        super().__init__(setup, size, tasks)
        self._patient = patient

    async def _serve(self, worker: WorkerProcess, batch: list[Call]) -> None:
        try:
            await worker.send([call.request for call in batch])
            reply = await worker.receive(Reply)
        except WorkerDied as death:
            blameless = death.ending in (Ending.KILLED, Ending.RETIRED, Ending.STALLED)
            for call in reversed(batch):
                if len(batch) == 1 and not blameless:
                    self._hand_over(call)
                else:
                    call.suspected |= not blameless
                    self._retry(call, death.ending)
            raise
        for call, part in zip(batch, reply.parts, strict=True):
            if part is None:
                self._hand_over(call)
            else:
                call.parts.append(part)
                call.end(Ending.DONE)

    def _hand_over(self, call: Call) -> None:
        call.suspected = False
        self._patient.put(call)


class WorkerPool:
    def __init__(self, setup: Setup, workers: int, tasks: TaskGroup) -> None:
        patient_setup = msgspec.structs.replace(setup, patient=True)
        self.patient = _PatientLane(patient_setup, workers * PATIENT_PER_QUICK, tasks)
        self.quick = _QuickLane(setup, workers, tasks, self.patient)
        self.lanes = (self.quick, self.patient)

    def submit(self, request: bytes, *, patient: bool = False) -> Call:
        """Queue a call. Its owner must `abandon` it if it stops waiting."""
        call = Call(request)
        (self.patient if patient else self.quick).put(call)
        return call

    async def watch(self) -> None:
        while True:
            await anyio.sleep(_LOOK_SECONDS)
            for lane in self.lanes:
                for worker in lane.workers:
                    worker.end_if_stalled()
                lane.replace_retired()


@asynccontextmanager
async def open_pool(setup: Setup, workers: int, *, warm: bool = True) -> AsyncIterator[WorkerPool]:
    """Unless it is to be `warm`, no worker starts before the first call."""
    async with background() as tasks:
        pool = WorkerPool(setup, workers, tasks)
        tasks.start_soon(pool.watch)
        if warm:
            # Two, so that one serves while the other is busy with a slow call or being replaced.
            pool.quick.grow()
            pool.quick.grow()
            await pool.quick.warm.wait()
        yield pool
