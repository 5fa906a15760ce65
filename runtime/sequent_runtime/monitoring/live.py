"""The live view of a run: a panel on a terminal, and plain periodic lines anywhere else."""

import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TextIO

import anyio
import msgspec
from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sequent_runtime.files import replacing
from sequent_runtime.monitoring.status import LaneStatus, Meter, Status, bottleneck
from sequent_runtime.tasks import background
from sequent_runtime.terminal import printable

REFRESH_SECONDS = 1.0

_LINE_SECONDS = 10.0
_LAG_PROBE_SECONDS = 0.05
_LANE_COLUMNS = ("episodes", "running", "waiting", "KV use", "cache hits", "tokens/s")


def rows(status: Status) -> dict[str, str]:
    episodes = f"{sum(status.outcomes.values()):,}/{status.total:,} in {_duration(status.seconds)}"
    median, slow = (f"{1000 * seconds:,.0f} ms" for seconds in status.solver_seconds)
    lag = f"{1000 * status.loop_lag:,.0f} ms (worst {1000 * status.longest_loop_lag:,.0f})"
    memory = f"{status.memory_mb:,.0f} MB + {status.workers_mb:,.0f} in Z3"
    calls = f"{status.solver_calls_a_second:,.1f} solver calls/s"
    found = {
        "episodes": episodes + (f", {_duration(status.seconds_left)} left" if status.seconds_left else ""),
        "in flight": _counts(status.in_flight),
        "speed": f"{status.tokens_a_second:,.0f} tokens/s, {calls}",
        "tiers": _counts(status.outcomes),
        "solver": f"{status.solver_queue:,} queued, median {median}, p99 {slow}",
        "runtime": f"CPU {status.cpu:.0%}, lag {lag}, {memory}",
        "errors": f"{status.retries:,} requests retried, {status.lost:,} episodes lost",
        "last error": status.last_error,
        "bottleneck": "" if status.ended else bottleneck(status),
    }
    return {name: printable(value) for name, value in found.items() if value}


def panel(status: Status) -> Panel:
    summary = Table.grid(padding=(0, 2))
    summary.add_column(style="bold", no_wrap=True)
    for name, value in rows(status).items():
        summary.add_row(name, Text(value))
    lanes = Table(box=None, padding=(0, 0, 0, 2), pad_edge=False)
    lanes.add_column("rank", no_wrap=True, max_width=17)
    for name in _LANE_COLUMNS:
        lanes.add_column(name, justify="right", no_wrap=True)
    for lane in status.lanes:
        name = lane.name if len(lane.name) <= 17 else f"…{lane.name[-16:]}"  # The port and rank differ.
        lanes.add_row(
            Text(printable(name)), *_lane_cells(lane, status.ended), style=None if lane.up else "red"
        )
    bar = ProgressBar(total=max(status.total, 1), completed=sum(status.outcomes.values()))
    title = Text(printable(status.title))
    return Panel(Group(bar, Text(), summary, Text(), lanes), title=title, title_align="left")


@contextmanager
def display(stream: TextIO) -> Iterator[Callable[[Status], None]]:
    if stream.isatty():
        with Live(console=Console(file=stream), auto_refresh=False, redirect_stdout=False) as live:
            yield lambda status: live.update(panel(status), refresh=True)
        return
    due = 0.0

    def print_line(status: Status) -> None:
        nonlocal due
        if status.ended or time.monotonic() >= due:
            due = time.monotonic() + _LINE_SECONDS
            parts = [f"{name}: {value}" for name, value in rows(status).items()]
            print(printable(status.title), *parts, sep=" | ", file=stream, flush=True)

    yield print_line


@asynccontextmanager
async def live_view(meter: Meter, status_file: Path) -> AsyncIterator[None]:
    """Show a run on standard error, and keep its status in a file for `sequent watch`."""
    with display(sys.stderr) as show:

        def refresh(*, ended: bool = False) -> None:
            status = meter.status(ended=ended)
            # A full disk or a closed terminal is no reason for the view to stop the run.
            with suppress(OSError), replacing(status_file) as file:
                file.write(msgspec.json.encode(status))
            with suppress(OSError):
                show(status)

        async def keep_refreshing() -> None:
            due = time.monotonic() + REFRESH_SECONDS
            while True:
                if (asleep := time.monotonic()) >= due:
                    due = asleep + REFRESH_SECONDS
                    refresh()
                await anyio.sleep(_LAG_PROBE_SECONDS)
                meter.note_lag(time.monotonic() - asleep - _LAG_PROBE_SECONDS)

        try:
            async with background() as tasks:
                tasks.start_soon(keep_refreshing)
                yield
        finally:
            refresh(ended=True)


def _lane_cells(lane: LaneStatus, ended: bool) -> list[str]:
    if not lane.up:
        return ["down"]
    load = None if ended else lane.load
    return [
        f"{lane.episodes}/{lane.limit}" if lane.limit else str(lane.episodes),
        *(
            [str(load.num_running_reqs), str(load.num_waiting_reqs), f"{load.token_usage:.0%}"]
            if load
            else "---"
        ),
        "-" if lane.cache_hits is None else f"{lane.cache_hits:.0%}",
        f"{lane.tokens_a_second:,.0f}",
    ]


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
