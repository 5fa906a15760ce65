"""`sequent-bench solver`: our pool beside a process a script and a pool of fresh contexts."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import anyio
import numpy as np

from sequent_bench.results import Table
from sequent_bench.solver import baselines
from sequent_bench.solver.families import pigeons
from sequent_runtime import SolveResult, SolverPool
from sequent_runtime.errors import UserError
from sequent_runtime.monitoring.status import resident_mb
from sequent_runtime.sandbox.capacity import usable_cores
from sequent_runtime.tasks import background, task_group

OURS, FRESH, PROCESS, UNGUARDED = "ours", "fresh context", "process", "unguarded"

_ROUNDS = 3
_REPEATS = {OURS: 20, FRESH: 4, PROCESS: 1, UNGUARDED: 20}
"""A fast way gets the scripts several times over, so that each is timed for about as long."""
_STREAM_A_SECOND = 200


class _Way(NamedTuple):
    solve: Callable[[str], Awaitable[object]]
    solve_all: Callable[[Sequence[str]], Awaitable[object]]


async def measure(workloads: Mapping[str, list[str]], workers: int, *, scale: float) -> AsyncIterator[Table]:
    """`scale` shrinks the parts whose size does not come from the workloads."""
    usable: dict[str, list[str]] = {}
    agreement = Table(
        "Verdicts beside the z3 program's",
        note=f"Scripts that take z3 over {baselines.TIMEOUT_SECONDS} s are left out of every table.",
    )
    for name, scripts in workloads.items():
        usable[name], agreement.rows[name] = await _screen(scripts, workers)
        if not usable[name]:
            raise UserError(f"{name} has no script that z3 runs within {baselines.TIMEOUT_SECONDS} s")
    yield agreement
    first = next(iter(usable.values()))
    throughput = Table(
        "Scripts a second",
        note=f"{workers} workers each. Unguarded is one context with push and pop, and no check of any kind.",
    )
    latency = Table("Latency in ms", note=f"The first workload, from {workers} callers that each wait.")
    async with _ways(workers, first) as ways:
        for name, scripts in usable.items():
            rates = await _rates(ways, scripts)
            ratios = {f"x {other}": rates[OURS] / rates[other] for other in (FRESH, PROCESS)}
            throughput.rows[name] = rates | ratios
        yield throughput
        for name, way in ways.items():
            latency.rows[name] = _percentiles(await _latencies(way, first, workers))
        yield latency
    scaling = Table("Scripts a second by workers", note="The first workload.")
    for count in sorted({*(2**power for power in range(workers.bit_length())), workers}):
        async with _ways(count, first) as ways:
            scaling.rows[f"{count} workers"] = await _rates(ways, first)
    yield scaling
    yield await _head_of_line(first, workers, timeout=3 * scale)
    yield await _idle_memory([script for scripts in usable.values() for script in scripts], int(1e5 * scale))


@asynccontextmanager
async def _ways(workers: int, scripts: Sequence[str]) -> AsyncIterator[dict[str, _Way]]:
    with (
        baselines.process_pool(workers, baselines.in_a_fresh_context) as fresh,
        baselines.process_a_script(workers) as process,
        baselines.process_pool(workers, baselines.in_a_scope) as unguarded,
    ):
        async with SolverPool(workers=workers) as pool:
            ways = {
                OURS: _Way(pool.solve, partial(_solve_all, pool)),
                FRESH: _Way(fresh.solve, fresh.solve_all),
                PROCESS: _Way(process.solve, process.solve_all),
                UNGUARDED: _Way(unguarded.solve, unguarded.solve_all),
            }
            for way in ways.values():
                await way.solve_all(scripts[: 50 * workers])  # So that no one's start-up is timed.
            await anyio.sleep(0.3)
            yield ways


async def _solve_all(pool: SolverPool, scripts: Sequence[str]) -> list[SolveResult]:
    return [result async for result in pool.solve_all(scripts)]


async def _screen(scripts: list[str], workers: int) -> tuple[list[str], dict[str, float]]:
    with baselines.process_a_script(workers) as process:
        outputs = dict(zip(scripts, await process.solve_all(scripts), strict=True))
    usable = [script for script in scripts if not outputs[script].endswith("timeout\n")]
    compared = agreed = 0
    async with SolverPool(workers=workers) as pool:
        for script, result in zip(usable, await _solve_all(pool, usable), strict=True):
            lines = outputs[script].splitlines()
            decided = [index for index, line in enumerate(lines) if line in ("sat", "unsat")]
            before = lines[: decided[-1]] if decided else ["unknown"]
            if not any(line.startswith(("(error", "unsupported", "unknown")) for line in before):
                compared += 1
                agreed += result.verdicts == [lines[index] for index in decided]
    return usable, {"scripts": len(usable), "z3 decides with no error": compared, "we agree": agreed}


async def _rates(ways: Mapping[str, _Way], scripts: Sequence[str]) -> dict[str, float]:
    seconds = dict.fromkeys(ways, 0.0)
    for share in range(_ROUNDS):  # The ways take turns, so that a machine's drift falls on them alike.
        for name, way in ways.items():
            started = time.perf_counter()
            await way.solve_all(list(scripts[share::_ROUNDS]) * _REPEATS[name])
            seconds[name] += time.perf_counter() - started
    return {name: len(scripts) * _REPEATS[name] / seconds[name] for name in ways}


async def _latencies(way: _Way, scripts: Sequence[str], callers: int) -> list[float]:
    queue, seconds = iter(scripts), []

    async def call() -> None:
        for script in queue:
            started = time.perf_counter()
            await way.solve(script)
            seconds.append(time.perf_counter() - started)

    async with task_group() as tasks:
        for _ in range(callers):
            tasks.start_soon(call)
    return seconds


async def _head_of_line(scripts: Sequence[str], workers: int, timeout: float) -> Table:
    slow_count, seconds, peak_mb = 2 * usable_cores(), [], 0.0
    slow: list[str] = []
    async with SolverPool(workers=workers, timeout=timeout) as pool:

        async def run_slow() -> None:
            slow.append((await pool.solve(pigeons(14))).status)

        async def run_quick(script: str, due: float) -> None:
            await pool.solve(script)
            seconds.append(time.perf_counter() - due)  # From when it was due, so that no stall hides itself.

        async def watch_memory() -> None:
            nonlocal peak_mb
            while True:
                peak_mb = max(peak_mb, sum(map(resident_mb, pool.pids)))
                await anyio.sleep(0.5)

        await _solve_all(pool, scripts)
        async with background() as watcher, task_group() as tasks:
            watcher.start_soon(watch_memory)
            for _ in range(slow_count):
                tasks.start_soon(run_slow)
            due, stream = time.perf_counter(), cycle(scripts)
            while len(slow) < slow_count:
                await anyio.sleep(max(0, due - time.perf_counter()))
                tasks.start_soon(run_quick, next(stream), due)
                due += 1 / _STREAM_A_SECOND
    figures = {"quick": len(seconds), "slow that used their time": slow.count("timeout"), "peak MB": peak_mb}
    return Table(
        "Latency in ms while slow scripts run",
        {OURS: _percentiles(seconds) | figures},
        f"{_STREAM_A_SECOND} quick scripts a second, while {slow_count} run to a limit of {timeout:g} CPU s.",
    )


async def _idle_memory(scripts: Sequence[str], count: int) -> Table:
    table, done = Table("An idle worker's resident memory"), 0
    async with SolverPool(workers=1) as pool:
        for total in (0, count // 10, count):
            await _solve_all(pool, list(islice(cycle(scripts), done, total)))
            await anyio.sleep(2.5)  # A worker that has grown asks to be replaced.
            table.rows[f"after {total:,} scripts"], done = {"MB": max(map(resident_mb, pool.pids))}, total
    return table


def _percentiles(seconds: Sequence[float]) -> dict[str, float]:
    return {f"p{rank}": 1000 * float(np.percentile(seconds, rank)) for rank in (50, 90, 99)}
