"""How many episodes one rank should hold. Readings go in, and a limit comes out."""

import math

import msgspec

FIRST_EPISODES, MOST_EPISODES = 64, 2048

_KV_TARGET = 0.87
_MEMORY = 0.6
"""How long a footprint is remembered, in lifetimes of an episode."""
_FIRST_FOOTPRINT = 4096
_FIRST_STEP = 16
_WAITING_SHARE = 0.05
_SLOWDOWN = 3


class Load(msgspec.Struct, frozen=True):
    """One rank's entry in SGLang's `/v1/loads`."""

    num_running_reqs: int
    num_waiting_reqs: int
    num_total_tokens: int
    """KV tokens in use, and those that waiting requests will need."""
    max_total_num_tokens: int
    token_usage: float
    gen_throughput: float = 0.0
    dp_rank: int | None = 0


class KvWindow:
    """As many episodes as fit in the KV cache once they have grown.

    An episode starts at a tenth of its final size, so admitting by the room that is free now overfills the
    cache a minute later. What counts is an episode's footprint, averaged over the lives of recent ones.
    """

    def __init__(self, context: int) -> None:
        self.limit: float = 1
        self._footprint: float = min(_FIRST_FOOTPRINT, context / 2)
        self._ended = 0

    def observe(self, load: Load, episodes: int, ended: int) -> None:
        """`episodes` are on the rank now, and `ended` have left it since the start."""
        if episodes:
            seen = load.num_total_tokens / episodes
            kept = math.exp((self._ended - ended) / (_MEMORY * episodes))
            # Before any episode has ended, growth is all there is to go by.
            self._footprint = max(0.75 * seen, kept * self._footprint + (1 - kept) * seen, 1)
        self._ended = ended
        fits = _KV_TARGET * load.max_total_num_tokens / self._footprint
        # Whatever else fills the server, such as a cap on requests, shows as a queue.
        excess = load.num_waiting_reqs - max(2, _WAITING_SHARE * load.num_running_reqs)
        wanted = episodes - excess if excess > 0 else 2 * load.num_running_reqs + _FIRST_STEP
        self.limit = max(1, min(fits, wanted, MOST_EPISODES))


class ReplyWindow:
    """For a server with no load figures: grow until it refuses requests or slows down, as TCP does."""

    def __init__(self, limit: float) -> None:
        self.limit = self._limit_before = limit
        self._doubling = True
        self._best_pace = math.inf
        self._start_round()

    def refused(self, accepted: int) -> None:
        """The server said 429 while it held `accepted` other requests."""
        self.limit = max(1, min(self.limit, max(0.9 * accepted, self._limit_before / 2)))
        self._doubling, self._was_refused = False, True

    def replied(self, seconds: float, tokens: int, episodes: int) -> None:
        self._replies += 1
        self._seconds += seconds
        self._tokens += max(tokens, 1)
        if self._replies < min(self.limit, episodes):
            return
        pace = self._seconds / self._tokens
        self._best_pace = min(pace, 1.01 * self._best_pace)  # It drifts up, so that luck is forgotten.
        if pace > _SLOWDOWN * self._best_pace:
            self.limit, self._doubling = max(1, 0.85 * self.limit), False
        elif not self._was_refused and episodes >= 0.8 * self.limit:
            step = self.limit if self._doubling else max(1, 0.05 * self.limit)
            self.limit = min(self.limit + step, MOST_EPISODES)
        self._start_round()

    def _start_round(self) -> None:
        self._replies, self._seconds, self._tokens = 0, 0.0, 0
        self._limit_before, self._was_refused = self.limit, False
