"""A simulated prefix cache. A prompt is a path of named segments, such as system, problem and episode."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

Path = Sequence[tuple[Hashable, int]]
"""Each segment's name and length."""


@dataclass(slots=True)
class _Segment:
    tokens: int = 0
    users: int = 0


class PrefixCache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        """Tokens that running requests hold. SGLang counts only these as in use."""
        self._idle_tokens = 0
        self._held: dict[Hashable, _Segment] = {}
        self._idle: dict[Hashable, _Segment] = {}
        """Least recently used first, and a segment before those that it follows."""

    def cached(self, path: Path) -> int:
        total = 0
        for name, length in path:
            segment = self._held.get(name) or self._idle.get(name) or _Segment()
            total += min(segment.tokens, length)
            if segment.tokens < length:
                break
        return total

    def cost(self, path: Path) -> int:
        """How far `used` would grow with this path held."""
        return sum(length for name, length in path if name not in self._held)

    def hold(self, path: Path) -> None:
        for name, length in path:
            if name not in self._held:
                self._idle_tokens -= self._idle.pop(name, _Segment()).tokens
                self._held[name] = _Segment(length)
                self.used += length
            self._held[name].users += 1
        self.grow(0)

    def grow(self, tokens: int) -> None:
        self.used += tokens
        while self._idle and (excess := self.used + self._idle_tokens - self.capacity) > 0:
            name, oldest = next(iter(self._idle.items()))
            evicted = min(excess, oldest.tokens)
            oldest.tokens -= evicted
            self._idle_tokens -= evicted
            if not oldest.tokens:
                del self._idle[name]

    def release(self, path: Path, grown: int, *, keep_growth: bool) -> None:
        """The last segment has `grown` since it was held. A retracted request's growth is thrown away."""
        self.used -= grown
        for index, (name, _) in enumerate(reversed(path)):
            segment = self._held[name]
            segment.users -= 1
            if not segment.users:
                self.used -= segment.tokens
                segment.tokens += grown if keep_growth and not index else 0
                self._idle_tokens += segment.tokens
                self._idle[name] = self._held.pop(name)
