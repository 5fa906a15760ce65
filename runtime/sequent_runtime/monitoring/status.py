"""A snapshot of a run, and the one line that says what holds it back."""

import os
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import Literal, NamedTuple

import msgspec
import psutil

from sequent_runtime.monitoring.progress import Progress
from sequent_runtime.scheduling.lanes import Lane
from sequent_runtime.scheduling.windows import Load
from sequent_runtime.solver.pool import SolverPool

_RATE_WINDOW_SECONDS = 60


class LaneStatus(msgspec.Struct):
    name: str
    up: bool
    episodes: int
    limit: int | None
    """None where `--concurrency` decides."""
    tokens_a_second: float
    cache_hits: float | None
    misrouted: int
    load: Load | None


class Status(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    title: str
    written: float
    ended: bool
    total: int
    outcomes: dict[str, int]
    seconds: float
    seconds_left: float | None
    in_flight: dict[str, int]
    tokens_a_second: float
    solver_calls_a_second: float
    solver_queue: int
    solver_seconds: tuple[float, float]
    """The median and the 99th percentile of recent calls."""
    retries: int
    retries_a_second: float
    lost: int
    last_error: str
    loop_lag: float
    longest_loop_lag: float
    cpu: float
    """Of one core, which is all that the event loop can use."""
    memory_mb: float
    workers_mb: float
    draining: bool
    lanes: list[LaneStatus]


class _Reading(NamedTuple):
    time: float
    solver_calls: int
    retries: int
    lane_tokens: list[int]


class Meter:
    def __init__(
        self, title: str, progress: Progress, lanes: Sequence[Lane], solver: SolverPool, *, adaptive: bool
    ) -> None:
        self._title, self._progress, self._lanes, self._solver = title, progress, lanes, solver
        self._adaptive = adaptive
        self._process = psutil.Process()
        self._process.cpu_percent()
        self._recent = deque([self._read()])
        self._started, self._done_before = self._recent[0].time, progress.done
        self._lag = self._longest_lag = 0.0

    def note_lag(self, seconds: float) -> None:
        self._lag, self._longest_lag = max(self._lag, seconds), max(self._longest_lag, seconds)

    def status(self, *, ended: bool = False) -> Status:
        progress, now = self._progress, self._read()
        while len(self._recent) > 1 and now.time - self._recent[1].time >= _RATE_WINDOW_SECONDS:
            self._recent.popleft()
        then = self._recent[0]
        self._recent.append(now)
        seconds, elapsed = max(now.time - then.time, 1e-9), now.time - self._started
        played, left = progress.done - self._done_before, progress.total - progress.done
        calls = sorted(progress.solver_seconds) or [0.0]
        lag, self._lag = self._lag, 0.0
        lanes = [
            self._lane(lane, (after - before) / seconds)
            for lane, before, after in zip(self._lanes, then.lane_tokens, now.lane_tokens, strict=True)
        ]
        return Status(
            title=self._title,
            written=time.time(),
            ended=ended,
            total=progress.total,
            outcomes=dict(progress.outcomes),
            seconds=elapsed,
            seconds_left=left * elapsed / played if played and left and not ended else None,
            in_flight=dict(+progress.in_flight),
            tokens_a_second=sum(lane.tokens_a_second for lane in lanes),
            solver_calls_a_second=(now.solver_calls - then.solver_calls) / seconds,
            solver_queue=self._solver.waiting,
            solver_seconds=(calls[len(calls) // 2], calls[len(calls) * 99 // 100]),
            retries=progress.retries,
            retries_a_second=(now.retries - then.retries) / seconds,
            lost=progress.lost,
            last_error=" ".join(progress.last_error.split())[:200],
            loop_lag=lag,
            longest_loop_lag=self._longest_lag,
            cpu=self._process.cpu_percent() / 100,
            memory_mb=resident_mb(os.getpid()),
            workers_mb=sum(map(resident_mb, self._solver.pids)),
            draining=progress.draining or left <= progress.in_flight.total(),
            lanes=lanes,
        )

    def _lane(self, lane: Lane, tokens_a_second: float) -> LaneStatus:
        return LaneStatus(
            lane.name,
            lane.up,
            lane.episodes,
            lane.limit if self._adaptive else None,
            # Our own count moves only when a turn ends, which can take minutes.
            lane.load.gen_throughput if lane.load and lane.load.num_running_reqs else tokens_a_second,
            lane.cached_tokens / lane.prompt_tokens if lane.prompt_tokens else None,
            lane.misrouted,
            lane.load,
        )

    def _read(self) -> _Reading:
        tokens, progress = [lane.tokens for lane in self._lanes], self._progress
        return _Reading(time.monotonic(), progress.solver_calls, progress.retries, tokens)


def bottleneck(status: Status) -> str:
    lanes, flight = status.lanes, status.in_flight
    loads = [lane.load for lane in lanes if lane.load]
    running, waiting = (
        sum(load.num_running_reqs for load in loads),
        sum(load.num_waiting_reqs for load in loads),
    )
    usage = fmean(load.token_usage for load in loads) if loads else 0
    fixed = any(lane.limit is None for lane in lanes)
    if down := [lane.name for lane in lanes if not lane.up]:
        return f"waiting for {', '.join(down)}"
    if any(lane.misrouted for lane in lanes):
        return "cache misses: replies come from other ranks than asked"
    if status.cpu > 0.85:
        return "this process's core: split the run with --shard"
    if status.solver_queue and flight.get("solving", 0) + flight.get("grading", 0) > flight.get(
        "generating", 0
    ):
        return "Z3: raise --workers or lower --timeout"
    if status.retries_a_second > 0.5:
        return "the server refuses or fails requests"
    if status.draining:
        return "the tail: nothing is left to start"
    if waiting > max(2 * len(loads), running / 4):
        if usage < 0.6:
            return "the server's queue: its cap on requests, or prefill"
        return "the KV cache is overfull" + (": lower or drop --concurrency" if fixed else "")
    if loads and usage < 0.5:
        return "too few episodes: raise or drop --concurrency" if fixed else "ramping up as the cache allows"
    return "decoding, as it should be" if loads else "the model"


def resident_mb(pid: int) -> float:
    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss / 2**20
    return 0
