import asyncio
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import anyio
import psutil
import pytest

from sequent_runtime import SolverPool
from sequent_runtime.sandbox import pool as sandbox
from sequent_runtime.tasks import background
from tests.support.smt import ENDLESS, SAT, UNSAT, pigeons


def workers(parent=None):
    children = psutil.Process(parent).children()
    with suppress(psutil.Error):
        return [child for child in children if "sequent_runtime" in " ".join(child.cmdline())]
    return []


def patient_workers(parent=None):
    with suppress(psutil.Error):
        return [worker for worker in workers(parent) if worker.nice() > os.nice(0)]
    return []


def solving(parent=None):
    with suppress(psutil.Error):
        return [worker for worker in patient_workers(parent) if worker.cpu_times().user > 0.3]
    return []


async def until(condition):
    with anyio.fail_after(60):
        while not (found := condition()):
            await anyio.sleep(0.02)
    return found


@pytest.mark.anyio
async def test_a_cancelled_call_frees_its_worker():
    async with SolverPool(workers=1, timeout=1000) as pool:
        async with background() as tasks:
            tasks.start_soon(pool.solve, ENDLESS)
            (worker,) = await until(solving)
        await until(lambda: not worker.is_running())
        assert (await pool.solve(pigeons(8))).status == "unsat"
    assert workers() == []


@pytest.mark.anyio
async def test_quick_scripts_pass_slow_ones_and_the_number_of_processes_is_bounded():
    async with SolverPool(workers=1, timeout=1000) as pool, background() as tasks:
        for _ in range(10):
            tasks.start_soon(pool.solve, ENDLESS)
        await until(solving)
        with anyio.fail_after(60):
            assert {(await pool.solve(SAT)).status for _ in range(200)} == {"sat"}
        assert len(workers()) <= 1 + sandbox.PATIENT_PER_QUICK


@pytest.mark.anyio
@pytest.mark.parametrize("killer", [signal.SIGKILL, signal.SIGTERM])
async def test_killing_workers_at_random_loses_no_call_and_blames_no_script(killer):
    rng, kills = random.Random(0), 0
    cases = rng.choices([(SAT, "sat"), (UNSAT, "unsat"), (pigeons(8), "unsat")], [200, 200, 1], k=4000)

    async def keep_killing():
        nonlocal kills
        while kills < 25:
            await anyio.sleep(rng.uniform(0.01, 0.1))
            with suppress(psutil.Error, IndexError):
                rng.choice(workers()).send_signal(killer)
                kills += 1

    async with SolverPool(workers=2) as pool, background() as tasks:
        tasks.start_soon(keep_killing)
        while kills < 25:
            results = [result.status async for result in pool.solve_all(script for script, _ in cases)]
            assert results == [status for _, status in cases]


@pytest.mark.anyio
@pytest.mark.parametrize("slow", [False, True])
async def test_a_frozen_worker_is_replaced_and_its_script_is_not_blamed(monkeypatch, slow):
    monkeypatch.setattr(sandbox, "_LOOK_SECONDS", 0.05)
    async with SolverPool(workers=1, reference=slow) as pool:
        await pool.solve(SAT)
        for worker in workers():
            worker.suspend()
        with anyio.fail_after(60):
            assert (await pool.solve(SAT)).status == "sat"


@pytest.mark.anyio
async def test_workers_do_not_outlive_a_parent_that_is_killed_in_the_middle_of_a_solve(tmp_path):
    (tmp_path / "endless.smt2").write_text(ENDLESS)
    command = [
        sys.executable,
        "-m",
        "sequent_prover",
        "solve",
        tmp_path / "endless.smt2",
        "--timeout",
        "1000",
    ]
    with subprocess.Popen(command) as parent:
        try:
            await until(lambda: solving(parent.pid))
            orphans = workers(parent.pid)
        finally:
            parent.kill()

    def gone(orphan):
        with suppress(psutil.NoSuchProcess):
            return orphan.status() == psutil.STATUS_ZOMBIE
        return True

    assert len(orphans) >= 2
    await until(lambda: all(map(gone, orphans)))


@pytest.mark.anyio
async def test_a_worker_that_ends_while_idle_is_replaced_before_the_next_call():
    async with SolverPool(workers=1) as pool:
        (first,) = pool.pids
        os.kill(first, signal.SIGKILL)
        await until(lambda: pool.pids not in ([], [first]))
        assert (await pool.solve(SAT)).status == "sat"


@pytest.mark.anyio
async def test_a_blocked_event_loop_causes_no_timeout(monkeypatch):
    monkeypatch.setattr(sandbox, "_LOOK_SECONDS", 0.05)

    async def block():
        for _ in range(8):
            time.sleep(0.1)
            await anyio.sleep(0)

    async with SolverPool(workers=1, timeout=0.5) as pool, background() as tasks:
        tasks.start_soon(block)
        assert {result.status async for result in pool.solve_all([SAT, pigeons(7)] * 20)} == {"sat", "unsat"}


def test_the_pool_runs_on_plain_asyncio_and_in_another_thread():
    async def solve():
        async with SolverPool(workers=1) as pool:
            return [result.status for result in await asyncio.gather(pool.solve(SAT), pool.solve(UNSAT))]

    async def from_a_thread():
        return await asyncio.to_thread(asyncio.run, solve())

    assert asyncio.run(solve()) == asyncio.run(from_a_thread()) == ["sat", "unsat"]


@pytest.mark.anyio
async def test_a_pool_that_is_not_open_says_so():
    with pytest.raises(RuntimeError, match="async with"):
        await SolverPool().solve(SAT)


@pytest.mark.anyio
async def test_the_callers_exception_comes_out_as_itself():
    with pytest.raises(KeyError):
        async with SolverPool(workers=1):
            raise KeyError
