"""The counters of a run. The loop writes them and the live view reads them."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Progress:
    total: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    """Recorded episodes by their grade, those of earlier starts included."""
    in_flight: Counter[str] = field(default_factory=Counter)
    draining: bool = False
    """A budget lets no more episodes start."""
    solver_calls: int = 0
    solver_seconds: deque[float] = field(default_factory=lambda: deque(maxlen=1000))
    retries: int = 0
    lost: int = 0
    last_error: str = ""

    @property
    def done(self) -> int:
        return self.outcomes.total()

    @contextmanager
    def state(self, name: str) -> Iterator[None]:
        self.in_flight[name] += 1
        try:
            yield
        finally:
            self.in_flight[name] -= 1

    def retried(self, error: str) -> None:
        self.retries += 1
        self.last_error = error
