"""Task groups whose callers can catch plain exceptions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup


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
