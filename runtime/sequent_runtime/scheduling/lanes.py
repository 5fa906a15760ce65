"""A lane is a place with a cache of its own: one rank of a server. An episode has a seat in one."""

from collections import deque
from dataclasses import dataclass

import anyio

from sequent_runtime.errors import InfrastructureError
from sequent_runtime.scheduling.windows import MOST_EPISODES, KvWindow, Load, ReplyWindow

_MOST_MOVES_IN_A_ROW = 5


class LaneDown(Exception):
    """The server is gone for now. The turn should be asked for again after `Seat.move`."""


@dataclass(eq=False)
class Lane:
    name: str
    cap: int = MOST_EPISODES
    replies: ReplyWindow | None = None
    kv: KvWindow | None = None
    up: bool = True
    load: Load | None = None
    episodes: int = 0
    ended: int = 0
    requests: int = 0
    tokens: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    misrouted: int = 0
    """Replies that came from another rank."""

    @property
    def limit(self) -> int:
        return int(min([self.cap, *(window.limit for window in (self.replies, self.kv) if window)]))

    def observe(self, load: Load) -> None:
        self.load = load
        if self.kv:
            self.kv.observe(load, self.episodes, self.ended)

    def replied(self, seconds: float, tokens: int, prompt_tokens: int, cached_tokens: int) -> None:
        self.tokens += tokens
        self.prompt_tokens += prompt_tokens
        self.cached_tokens += cached_tokens
        if self.replies:
            # Where the cache sets the limit, a full batch is meant to be slow, and only refusals count.
            self.replies.replied(0 if self.kv else seconds, tokens, self.episodes)

    def refused(self) -> None:
        self.replies = self.replies or ReplyWindow(self.episodes)
        self.replies.refused(self.requests)


class Seat:
    def __init__(self, lane: Lane, displaced: "deque[Seat]") -> None:
        self._displaced, self._settled = displaced, anyio.Event()
        self.moves_in_a_row = 0
        self.take(lane)

    def take(self, lane: Lane) -> None:
        self.lane = lane
        lane.episodes += 1
        self._settled.set()

    def leave(self) -> None:
        if self._settled.is_set():
            self.lane.episodes -= 1
            self.lane.ended += 1

    async def move(self, cause: LaneDown) -> None:
        """Wait for room in a lane that is up, which may be the same one after a restart."""
        self.moves_in_a_row += 1
        if self.moves_in_a_row > _MOST_MOVES_IN_A_ROW:
            self.moves_in_a_row = 0
            raise InfrastructureError(str(cause))
        self.lane.episodes -= 1
        self._settled = anyio.Event()
        self._displaced.append(self)
        await self._settled.wait()
