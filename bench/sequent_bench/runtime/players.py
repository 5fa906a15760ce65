"""The clients that are not `sequent rollout`, each run as a process: PLAYER URL EPISODES CONCURRENCY."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import aiohttp
import msgspec

from sequent_bench.runtime.workload import CALLS, problem
from sequent_bench.scripted_server import NAME
from sequent_bench.solver.baselines import process_a_script
from sequent_prover.sampling import Job, Plan
from sequent_prover.settings import RolloutSettings
from sequent_runtime import SolveResult, SolverPool
from sequent_runtime.descriptors import allow_connections
from sequent_runtime.episode import Agent, EpisodeSettings
from sequent_runtime.models.base import ModelSettings, Sampling
from sequent_runtime.models.connect import open_model
from sequent_runtime.monitoring.progress import Progress
from sequent_runtime.sandbox.capacity import usable_cores
from sequent_runtime.scheduling.dispatcher import Dispatcher, Work
from sequent_runtime.scheduling.lanes import Seat
from sequent_runtime.solver.result import Printed
from sequent_runtime.tasks import run
from sequent_runtime.tools import TOOLS

_SETTINGS = RolloutSettings()


class _IdleSolver:
    async def solve(self, script: str) -> SolveResult:
        return SolveResult.of([Printed("verdict", "unsat")])


@dataclass
class _Ungraded(Work[Job]):
    agent: Agent
    plan: Plan

    def has_jobs(self) -> bool:
        return self.plan.has_jobs()

    def take(self) -> list[Job]:
        return self.plan.take()

    async def play(self, job: Job, seat: Seat) -> None:
        await self.agent.play(_SETTINGS.opening(job.problem), job.problem.id, seat)


async def our_loop(url: str, episodes: int, concurrency: int) -> None:
    """Our scheduler, turn loop and chat client, with a tool that does nothing."""
    progress, plan = Progress(), Plan([problem(number, graded=False) for number in range(episodes)], 1)
    async with open_model(ModelSettings((url,), api="openai"), Sampling(), progress) as model:
        agent = Agent(model, cast(SolverPool, _IdleSolver()), EpisodeSettings(reminders=0), progress)
        await Dispatcher(_Ungraded(agent, plan), model.lanes, concurrency, 0).run()


async def bare_loop(
    url: str,
    episodes: int,
    concurrency: int,
    solve: Callable[[str], Awaitable[str]] | None = None,
    barrier: asyncio.Barrier | None = None,
) -> None:
    """The least that plays an episode: no retries, limits or grading."""

    async def play(numbers: Iterator[int]) -> None:
        for number in numbers:
            messages: list[Any] = list(_SETTINGS.opening(problem(number, graded=False)))
            for _ in range(CALLS + 1):
                body = msgspec.json.encode({"model": NAME, "messages": messages, "tools": TOOLS})
                async with session.post(f"{url}/v1/chat/completions", data=body) as response:
                    messages.append(msgspec.json.decode(await response.read())["choices"][0]["message"])
                for call in messages[-1].get("tool_calls", ()):
                    script = msgspec.json.decode(call["function"]["arguments"])["smt_code"]
                    output = await solve(script) if solve else "unsat"
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
                if barrier:
                    await barrier.wait()
            if solve:
                traces.write(msgspec.json.encode(messages) + b"\n")

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        with Path("traces.jsonl").open("wb") as traces:
            numbers = iter(range(episodes))
            await asyncio.gather(*(play(numbers) for _ in range(concurrency)))


async def main(player: str, url: str, episodes: int, concurrency: int) -> None:
    allow_connections(concurrency)
    if player in ("ours", "bare"):
        await (our_loop if player == "ours" else bare_loop)(url, episodes, concurrency)
        return
    with process_a_script(usable_cores()) as processes:
        barrier = asyncio.Barrier(concurrency) if player == "batches" else None
        await bare_loop(url, episodes, concurrency, processes.solve, barrier)


if __name__ == "__main__":
    run(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])))
