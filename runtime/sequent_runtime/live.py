"""The live view of a run: a panel on a terminal, and plain periodic lines anywhere else."""

import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from datetime import timedelta
from typing import NamedTuple

import anyio
from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sequent_runtime.progress import Progress
from sequent_runtime.tasks import background
from sequent_runtime.terminal import note, printable

_PANEL_SECONDS, _LINE_SECONDS = 0.5, 10.0
_RATE_WINDOW_SECONDS = 60


class _Reading(NamedTuple):
    time: float
    done: int
    tokens: int
    solver_calls: int


class View:
    def __init__(self, title: str, progress: Progress, clock: Callable[[], float] = time.monotonic) -> None:
        self._title, self._progress, self._clock = title, progress, clock
        self._start = self._read()
        self._recent = deque([self._start])

    def rows(self) -> dict[str, str]:
        progress, now = self._progress, self._read()
        while len(self._recent) > 1 and now.time - self._recent[1].time >= _RATE_WINDOW_SECONDS:
            self._recent.popleft()
        then = self._recent[0]
        self._recent.append(now)
        seconds, elapsed = max(now.time - then.time, 1e-9), now.time - self._start.time
        episodes = f"{now.done:,}/{progress.total:,} in {_duration(elapsed)}"
        if self._start.done < now.done < progress.total:
            episodes += (
                f", {_duration((progress.total - now.done) * elapsed / (now.done - self._start.done))} left"
            )
        rows = {
            "episodes": episodes,
            "in flight": ", ".join(f"{count:,} {state}" for state, count in progress.in_flight.items())
            or "none",
            "speed": f"{(now.tokens - then.tokens) / seconds:,.0f} tokens/s, "
            f"{(now.solver_calls - then.solver_calls) / seconds:,.1f} solver calls/s",
            "tiers": ", ".join(f"{count:,} {name}" for name, count in progress.outcomes.items())
            or "none yet",
            "errors": f"{progress.retries:,} requests retried, {progress.lost:,} episodes lost",
        }
        if progress.last_error:
            rows["last error"] = " ".join(progress.last_error.split())[:200]
        return rows

    def line(self) -> str:
        return " | ".join([self._title, *(f"{name}: {value}" for name, value in self.rows().items())])

    def panel(self) -> Panel:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold", no_wrap=True)
        for name, value in self.rows().items():
            table.add_row(name, Text(printable(value)))
        bar = ProgressBar(total=max(self._progress.total, 1), completed=self._progress.done)
        return Panel(Group(bar, Text(), table), title=Text(printable(self._title)), title_align="left")

    def _read(self) -> _Reading:
        return _Reading(
            self._clock(), self._progress.done, self._progress.tokens, self._progress.solver_calls
        )


@asynccontextmanager
async def live_view(title: str, progress: Progress) -> AsyncIterator[None]:
    view = View(title, progress)
    with ExitStack() as stack:
        live = None
        if sys.stderr.isatty():
            live = stack.enter_context(
                Live(console=Console(stderr=True), auto_refresh=False, redirect_stdout=False)
            )

        def show() -> None:
            if live:
                live.update(view.panel(), refresh=True)
            else:
                note(view.line())

        async def keep_showing() -> None:
            while True:
                await anyio.sleep(_PANEL_SECONDS if live else _LINE_SECONDS)
                show()

        stack.callback(show)
        async with background() as tasks:
            tasks.start_soon(keep_showing)
            yield


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
