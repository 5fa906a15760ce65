"""Keeps a number of jobs in flight. Each moves on its own, and a new one starts when one ends."""

import resource
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import anyio.lowlevel

from sequent_runtime.errors import InfrastructureError, UserError
from sequent_runtime.tasks import task_group

Job = TypeVar("Job")

_TRIES = 2
_MOST_LOSSES_IN_A_ROW = 32
_STARTS_AT_ONCE = 64
_SPARE_DESCRIPTORS = 512


async def run_jobs(
    jobs: Iterable[Job],
    work: Callable[[Job], Awaitable[None]],
    on_loss: Callable[[Job, InfrastructureError], None],
    concurrency: int,
) -> None:
    """Work on each job. One that is lost to infrastructure is reported, and tried once more."""
    allow_descriptors(concurrency + _SPARE_DESCRIPTORS)
    queue = iter(jobs)
    losses_in_a_row = 0

    async def take_jobs() -> None:
        nonlocal losses_in_a_row
        for job in queue:
            for _ in range(_TRIES):
                try:
                    await work(job)
                except InfrastructureError as error:
                    on_loss(job, error)
                    last_loss = error
                else:
                    losses_in_a_row = 0
                    break
            else:
                losses_in_a_row += 1
                if losses_in_a_row >= _MOST_LOSSES_IN_A_ROW:
                    raise InfrastructureError(
                        f"{losses_in_a_row} episodes in a row were lost. The last: {last_loss}"
                    )

    async with task_group() as tasks:
        for started in range(1, concurrency + 1):
            tasks.start_soon(take_jobs)
            if started % _STARTS_AT_ONCE == 0:
                await anyio.lowlevel.checkpoint()  # Thousands of first turns in one go would stall the loop.


def allow_descriptors(needed: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        # Short of the spare ones a run still works, since a connection that cannot open is retried.
        with suppress(ValueError, OSError):
            soft = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        if soft < needed - _SPARE_DESCRIPTORS:
            raise UserError(
                f"this process may open only {soft} files: lower --concurrency or raise `ulimit -Hn`"
            )
