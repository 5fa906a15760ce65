"""Single questions to a model, outside any episode."""

import anyio

from sequent_runtime.errors import InfrastructureError
from sequent_runtime.messages import Message
from sequent_runtime.models.base import ContextFull, Model
from sequent_runtime.scheduling.lanes import LaneDown

_AT_ONCE = 64
_LOOK_SECONDS = 0.25


class Asker:
    def __init__(self, model: Model, outage_seconds: float) -> None:
        self.name, self._model, self._outage_seconds = model.name, model, outage_seconds
        self._places = anyio.Semaphore(_AT_ONCE * len(model.lanes))
        self._down_since: float | None = None

    async def ask(self, prompt: str, seed: int = 0) -> str:
        """The reply without its reasoning. It is empty if the prompt leaves no room for one."""
        async with self._places:
            while True:
                lane = min(self._model.lanes, key=lambda lane: (not lane.up, lane.requests))
                try:
                    reply = await self._model.converse(()).reply([Message("user", prompt)], seed, lane)
                except ContextFull:
                    return ""
                except LaneDown as cause:
                    self._down_since = self._down_since or anyio.current_time()
                    if anyio.current_time() - self._down_since >= self._outage_seconds:
                        raise InfrastructureError(str(cause)) from None
                    await anyio.sleep(_LOOK_SECONDS)
                else:
                    self._down_since = None
                    return reply.message.content
