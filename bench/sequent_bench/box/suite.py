"""The tables of `sequent-bench box`. Every figure in them is simulated."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from sequent_bench.box import sampling
from sequent_bench.box.clock import simulate
from sequent_bench.box.rollout import RANKS, Levers, SimulatedRollout
from sequent_bench.box.workloads import WORKLOADS
from sequent_bench.results import Table
from sequent_runtime.sandbox.capacity import usable_cores

_FIXED_A_RANK = (16, 24, 32, 48, 64, 96, 128, 192, 256)
_LEVERS = {
    "ours, untuned": Levers(),
    "turns dealt round the ranks": Levers(pinned=False),
    "samples not kept together": Levers(together=False),
    "in the input's order": Levers(longest_first=False),
}


def run_one(workload: str, levers: Levers, scale: float, seed: int) -> dict[str, float]:
    async def main() -> dict[str, float]:
        return await SimulatedRollout(WORKLOADS[workload], levers, scale, seed).run()

    return simulate(main)


async def measure(workloads: list[str], scale: float, seed: int) -> AsyncIterator[Table]:
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as processes:

        async def run_all(workload: str, ways: dict[str, Levers]) -> dict[str, dict[str, float]]:
            runs = [
                asyncio.wrap_future(processes.submit(run_one, workload, way, scale, seed))
                for way in ways.values()
            ]
            return dict(zip(ways, await asyncio.gather(*runs), strict=True))

        for workload in workloads:
            rows = await run_all(workload, _LEVERS)
            # The best fixed concurrency is found by trying them all, which a user would pay hours for.
            for name, pinned in (("pinned", True), ("plain", False)):
                ways = {
                    f"{name}, fixed at {RANKS * each}": Levers(RANKS * each, pinned, pinned, pinned)
                    for each in _FIXED_A_RANK
                }
                tried = await run_all(workload, ways)
                best = max(tried, key=lambda way: tried[way]["tokens/s"])
                rows[f"{best} (its best)"] = tried[best]
            rows[f"plain, fixed at {RANKS * 128}"] = tried[f"plain, fixed at {RANKS * 128}"]
            yield Table(
                f"Simulated, 8 GPUs: {workload}", rows, "Plain has none of the three levers above it."
            )
    for name, teacher in sampling.TEACHERS.items():
        rows = {
            way: sampling.sample(teacher, goal, round(10_000 * scale), seed)
            for way, goal in sampling.WAYS.items()
        }
        for row in rows.values():
            row["x fixed"] = row["covered / M tokens"] / rows["-k 4"]["covered / M tokens"]
        yield Table(f"Simulated sampling: {name}", rows)
