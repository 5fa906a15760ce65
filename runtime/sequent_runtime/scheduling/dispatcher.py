"""Starts each job when a lane has room for it. Jobs then move on their own, with no barrier between them.

A job that has started keeps its seat until it ends, and one that lost its lane goes before any new one.
"""

from collections import deque
from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from sequent_runtime.errors import InfrastructureError
from sequent_runtime.scheduling.lanes import Lane, Seat
from sequent_runtime.tasks import task_group

Job = TypeVar("Job")

_TRIES = 2
_MOST_LOSSES_IN_A_ROW = 32
_STARTS_AT_ONCE = 16  # Thousands of first turns in one go would stall the loop.
_LOOK_SECONDS = 0.25


class Work(Protocol[Job]):
    def has_jobs(self) -> bool: ...

    def take(self) -> Sequence[Job]:
        """The next jobs that share a prompt, and so should share a lane."""

    def may_start(self, in_flight: int) -> bool:
        """False once a budget is spent or spoken for."""
        return True

    async def play(self, job: Job, seat: Seat) -> None: ...

    def report_loss(self, job: Job, error: InfrastructureError) -> None:
        """Return to have the job tried again. By default, a loss stops the run."""
        raise error


class Dispatcher(Generic[Job]):
    """With a `concurrency`, that many jobs are in flight. Without, each lane's own limit decides."""

    def __init__(
        self, work: Work[Job], lanes: Sequence[Lane], concurrency: int | None, outage_seconds: float
    ) -> None:
        self._work, self._concurrency, self._outage_seconds = work, concurrency, outage_seconds
        self._backlogs: dict[Lane, deque[Job]] = {lane: deque() for lane in lanes}
        self._displaced: deque[Seat] = deque()
        self._in_flight = self._losses_in_a_row = 0
        self._job_ended = anyio.Event()

    async def run(self) -> None:
        last_up = anyio.current_time()
        async with task_group() as tasks:
            while self._in_flight or (self._has_jobs() and self._work.may_start(0)):
                if any(lane.up for lane in self._backlogs):
                    last_up = anyio.current_time()
                elif anyio.current_time() - last_up > self._outage_seconds:
                    raise InfrastructureError(
                        f"no server has answered for {self._outage_seconds:g} s. The same command resumes"
                    )
                if all(self._seat_one(tasks) for _ in range(_STARTS_AT_ONCE)):
                    await anyio.lowlevel.checkpoint()
                    continue
                self._job_ended = anyio.Event()
                with anyio.move_on_after(_LOOK_SECONDS):
                    await self._job_ended.wait()

    def _has_jobs(self) -> bool:
        return self._work.has_jobs() or any(self._backlogs.values())

    def _seat_one(self, tasks: TaskGroup) -> bool:
        if not self._displaced and (
            self._in_flight == self._concurrency or not self._work.may_start(self._in_flight)
        ):
            return False
        for lane in sorted(self._backlogs, key=self._fullness):
            if not lane.up or (not self._concurrency and lane.episodes >= lane.limit):
                continue
            if self._displaced:
                self._displaced.popleft().take(lane)
                return True
            if backlog := self._backlog(lane):
                self._in_flight += 1
                tasks.start_soon(self._play, backlog.popleft(), Seat(lane, self._displaced))
                return True
        return False

    def _fullness(self, lane: Lane) -> float:
        return lane.episodes if self._concurrency else lane.episodes / lane.limit

    def _backlog(self, lane: Lane) -> deque[Job]:
        backlog = self._backlogs[lane]
        if not backlog and self._work.has_jobs():
            backlog.extend(self._work.take())
        return backlog or next(
            (jobs for other, jobs in self._backlogs.items() if jobs and not other.up), backlog
        )

    async def _play(self, job: Job, seat: Seat) -> None:
        try:
            for _ in range(_TRIES):
                try:
                    await self._work.play(job, seat)
                except InfrastructureError as error:
                    self._work.report_loss(job, error)
                    last_loss = str(error)
                else:
                    self._losses_in_a_row = 0
                    return
            self._losses_in_a_row += 1
            if self._losses_in_a_row >= _MOST_LOSSES_IN_A_ROW:
                raise InfrastructureError(
                    f"{self._losses_in_a_row} episodes in a row were lost. The last: {last_loss}"
                )
        finally:
            seat.leave()
            self._in_flight -= 1
            self._job_ended.set()
