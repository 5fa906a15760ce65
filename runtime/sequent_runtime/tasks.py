"""The event loop, and task groups whose callers can catch plain exceptions."""

import gc
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

Result = TypeVar("Result")


def run(work: Awaitable[Result]) -> Result:
    async def main() -> Result:
        return await work

    # A full collection walks every episode in flight, and stalls the loop while it does. Make it rare.
    gc.set_threshold(5000, 5, 200)
    return anyio.run(main, backend_options={"use_uvloop": True})


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Like anyio's, but raises the first failure itself: a wrong key fails a thousand tasks alike."""
    failure: BaseException | None = None
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as failures:
        failure = failures.exceptions[0]
    if failure is not None:
        raise failure


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """A group for helpers that run until the block ends."""
    async with task_group() as group:
        yield group
        group.cancel_scope.cancel()
