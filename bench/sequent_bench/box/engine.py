"""One simulated SGLang rank. Admission and retraction follow the source of SGLang 1.0.1."""

from collections import deque
from dataclasses import dataclass, field

import anyio

from sequent_bench.box.cache import Path, PrefixCache
from sequent_runtime.scheduling.windows import Load

_MOST_RESERVED = 4096
_FIRST_RATIO, _LEAST_RATIO, _DECAY_STEPS = 0.7, 0.7 * 0.14, 600
_RETRACT_STEPS = 20
_PREFILL_TOKENS = 16384
_LONGEST_JUMP = 32


@dataclass(frozen=True)
class Gpu:
    """Seconds. A decode step reads the weights and every request's KV cache, and computes one token each."""

    kv_tokens: int
    step: float
    context_token: float
    decode_token: float
    prefill_token: float
    most_running: int = 4096


@dataclass(eq=False)
class Request:
    path: Path
    tokens: int
    """How many it will generate."""
    max_tokens: int
    generated: int = 0
    generated_when_held: int = 0
    cached_tokens: int | None = None
    retractions: int = 0
    done: anyio.Event = field(default_factory=anyio.Event)

    def __post_init__(self) -> None:
        self.prompt_tokens = sum(length for _, length in self.path)

    def full_path(self) -> Path:
        *shared, (name, length) = self.path
        return [*shared, (name, length + self.generated)]

    def reserve(self) -> int:
        return min(self.max_tokens - self.generated, _MOST_RESERVED)


class Engine:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._cache = gpu, PrefixCache(gpu.kv_tokens)
        self._waiting: deque[Request] = deque()
        self._running: list[Request] = []
        self._arrival = anyio.Event()
        self._ratio = _FIRST_RATIO
        self.tokens = self.retractions = self.prefilled = 0
        self.ideal_seconds = 0.0
        """What the tokens so far would take with no prefill, and a KV cache that is always full."""

    async def generate(self, request: Request) -> None:
        self._waiting.append(request)
        self._arrival.set()
        await request.done.wait()

    def load(self) -> Load:
        used, queued = self._cache.used, sum(each.prompt_tokens + each.generated for each in self._waiting)
        capacity = self._gpu.kv_tokens
        return Load(len(self._running), len(self._waiting), used + queued, capacity, used / capacity)

    async def run(self) -> None:
        jump = 1
        while True:
            if prefill := self._admit():
                await anyio.sleep(self._gpu.step + prefill * self._gpu.prefill_token)
            elif self._running:
                # Steps go many at a time, but few after a request ends, since its next turn is about to come.
                jump = 1 if await self._decode(jump) else min(4 * jump, _LONGEST_JUMP)
            else:
                self._ratio, self._arrival = _FIRST_RATIO, anyio.Event()
                await self._arrival.wait()

    def _admit(self) -> int:
        """First come, first served, while there is room for a guess at what each request will generate."""
        prefill, cache = 0, self._cache
        reserved = self._ratio * sum(request.reserve() for request in self._running) if self._waiting else 0
        while self._waiting and len(self._running) < self._gpu.most_running and prefill < _PREFILL_TOKENS:
            request = self._waiting[0]
            path, length = request.full_path(), request.prompt_tokens + request.generated
            if (
                self._running
                and cache.used + reserved + cache.cost(path) + request.reserve() >= cache.capacity
            ):
                break
            cached = min(cache.cached(path), length - 1)
            cache.hold(path)
            if request.cached_tokens is None:
                request.cached_tokens = cached
            request.generated_when_held = request.generated
            reserved, prefill = reserved + request.reserve(), prefill + length - cached
            self._running.append(self._waiting.popleft())
        self.prefilled += prefill
        return prefill

    async def _decode(self, most_steps: int) -> bool:
        """Says whether a request ended."""
        gpu, cache = self._gpu, self._cache
        if cache.capacity - cache.used < len(self._running):
            self._retract()
        batch = self._running
        room = max(1, (cache.capacity - cache.used) // len(batch))
        steps = min(most_steps, room, *(request.tokens - request.generated for request in batch))
        context = own = len(batch) * (steps - 1) // 2
        for request in batch:
            context += request.prompt_tokens + request.generated
            own += request.path[-1][1] + request.generated
            request.generated += steps
        cache.grow(steps * len(batch))
        work = context * gpu.context_token + len(batch) * gpu.decode_token
        await anyio.sleep(steps * (gpu.step + work))
        self.tokens += steps * len(batch)
        self.ideal_seconds += steps * (
            work + gpu.step * max(own / gpu.kv_tokens, len(batch) / gpu.most_running)
        )
        self._ratio = max(_LEAST_RATIO, self._ratio - steps * (_FIRST_RATIO - _LEAST_RATIO) / _DECAY_STEPS)
        ended = [request for request in batch if request.generated == request.tokens]
        for request in ended:
            self._release(request, finished=True)
            request.done.set()
        return bool(ended)

    def _retract(self) -> None:
        """Those that have generated least go to the back of the queue."""
        for request in sorted(self._running, key=lambda each: (each.generated, -each.prompt_tokens))[:-1]:
            self._release(request, finished=False)
            self._waiting.append(request)
            request.retractions += 1
            self.retractions += 1
            if self._cache.capacity - self._cache.used >= len(self._running):
                break
        generated = sum(request.generated + _RETRACT_STEPS for request in self._running)
        self._ratio = min(1, generated / (1 + sum(request.max_tokens for request in self._running)))

    def _release(self, request: Request, *, finished: bool) -> None:
        self._running.remove(request)
        self._cache.release(
            request.path, request.generated - request.generated_when_held, keep_growth=finished
        )
