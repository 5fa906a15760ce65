"""The event loop, and task groups whose callers can catch plain exceptions."""

import asyncio
import gc
import selectors
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

Item = TypeVar("Item")
Result = TypeVar("Result")

_COLLECT_SECONDS, _YOUNG_COLLECTIONS = 0.05, 12_000
_SOCKETS_AT_ONCE, _TASKS_AT_ONCE = 64, 8


class _FewAtATime(selectors.DefaultSelector):
    """Other ready sockets wait for the loop's next turn. uvloop would read thousands in one, and stall."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        return super().select(timeout)[:_SOCKETS_AT_ONCE]


class Pace:
    """Lets a few tasks pass in each turn of the event loop, so that a burst of them cannot stall it."""

    def __init__(self) -> None:
        self._places = anyio.Semaphore(_TASKS_AT_ONCE, fast_acquire=True)

    async def wait(self) -> None:
        async with self._places:
            await anyio.lowlevel.checkpoint()


def run(work: Awaitable[Result]) -> Result:
    async def main() -> Result:
        async with background() as tasks:
            tasks.start_soon(_collect_in_small_steps)
            return await work
        raise AssertionError("the group is cancelled only after the work has returned")

    gc.disable()
    try:
        return anyio.run(
            main, backend_options={"loop_factory": lambda: asyncio.SelectorEventLoop(_FewAtATime())}
        )
    finally:
        gc.enable()


async def _collect_in_small_steps() -> None:
    """Python's own collections walk every episode in flight, and stall the loop for as long as that takes.

    Episodes leave next to no cycles, so older objects are walked only when memory has doubled.
    """
    blocks = sys.getallocatedblocks()
    while True:
        for _ in range(_YOUNG_COLLECTIONS):
            await anyio.sleep(_COLLECT_SECONDS)
            gc.collect(0)
        if sys.getallocatedblocks() > 2 * blocks:
            gc.collect()
            blocks = sys.getallocatedblocks()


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


async def in_order(
    work: Callable[[Item], Awaitable[Result]],
    items: Iterable[Item],
    take: Callable[[Result], object],
    *,
    at_once: int = 256,
) -> None:
    """Work on many items side by side, and `take` the results in the items' order. Memory stays bounded."""
    places = anyio.Semaphore(at_once, fast_acquire=True)
    ready: dict[int, Result] = {}
    taken = 0

    async def one(index: int, item: Item) -> None:
        nonlocal taken
        ready[index] = await work(item)
        while taken in ready:
            take(ready.pop(taken))
            taken += 1
            places.release()

    async with task_group() as tasks:
        for index, item in enumerate(items):
            await places.acquire()
            tasks.start_soon(one, index, item)


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """A group for helpers that run until the block ends."""
    async with task_group() as group:
        yield group
        group.cancel_scope.cancel()
