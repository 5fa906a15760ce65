"""A rollout on the simulated box. The plan, the dispatcher and the windows are the product's own."""

from collections import deque
from dataclasses import dataclass
from itertools import cycle

import anyio

from sequent_bench.box import workloads
from sequent_bench.box.engine import Engine, Request
from sequent_bench.box.workloads import Workload
from sequent_prover.sampling import Job, Plan, starting_order
from sequent_prover.settings import Budget
from sequent_prover.trajectory import Tier
from sequent_runtime.models.sglang import LOAD_SECONDS
from sequent_runtime.scheduling.dispatcher import Dispatcher, Work
from sequent_runtime.scheduling.lanes import Lane, Seat
from sequent_runtime.scheduling.windows import KvWindow
from sequent_runtime.tasks import background

RANKS = 8

_SAMPLES = 4
_WARM_UP_SHARE = 0.2


@dataclass(frozen=True)
class Levers:
    concurrency: int | None = None
    pinned: bool = True
    together: bool = True
    longest_first: bool = True


class SimulatedRollout(Work[Job]):
    def __init__(self, workload: Workload, levers: Levers, scale: float, seed: int) -> None:
        self._workload, self._levers, self._seed = workload, levers, seed
        problems = workload.draw_problems(scale, seed)
        self._plan = Plan(
            starting_order(problems, Budget(), seed) if levers.longest_first else problems, _SAMPLES
        )
        self._singles: deque[Job] = deque()
        self._engines = {
            Lane(str(rank), kv=KvWindow(workloads.CONTEXT_TOKENS)): Engine(workload.gpu)
            for rank in range(RANKS)
        }
        self._round_robin = cycle(self._engines.values())
        self._front_end_free = 0.0
        self._history: list[tuple[float, float]] = []
        """The time and the ideal seconds so far, for as long as episodes are left to start."""

    async def run(self) -> dict[str, float]:
        engines = self._engines.values()
        async with background() as tasks:
            for engine in engines:
                tasks.start_soon(engine.run)
            tasks.start_soon(self._report_loads)
            await Dispatcher(self, list(self._engines), self._levers.concurrency, 0).run()
        seconds, tokens = anyio.current_time(), sum(engine.tokens for engine in engines)
        (start, done_at_start), (end, done_at_end) = (
            self._history[int(_WARM_UP_SHARE * len(self._history))],
            self._history[-1],
        )
        return {
            "steady, % of limit": 100 * (done_at_end - done_at_start) / max(end - start, LOAD_SECONDS),
            "whole run, %": 100 * self._ideal_seconds() / seconds,
            "tokens/s": tokens / seconds,
            "prefilled / generated": sum(engine.prefilled for engine in engines) / tokens,
            "retractions": sum(engine.retractions for engine in engines),
        }

    def has_jobs(self) -> bool:
        return bool(self._singles) or self._plan.has_jobs()

    def take(self) -> list[Job]:
        if self._levers.together:
            return self._plan.take()
        if not self._singles:
            self._singles += self._plan.take()
        return [self._singles.popleft()]

    async def play(self, job: Job, seat: Seat) -> None:
        shared = [("system", workloads.SYSTEM_TOKENS), (job.problem.id, len(job.problem.question))]
        own = 0
        for tokens, solver_seconds in self._workload.draw_episode(*job, self._seed):
            request = Request([*shared, ((job.problem.id, job.sample), own)], tokens, workloads.TURN_TOKENS)
            cost = workloads.FRONT_END_SECONDS + request.prompt_tokens * workloads.FRONT_END_SECONDS_A_TOKEN
            self._front_end_free = max(self._front_end_free, anyio.current_time()) + cost
            await anyio.sleep_until(self._front_end_free)
            await (self._engines[seat.lane] if self._levers.pinned else next(self._round_robin)).generate(
                request
            )
            await anyio.sleep(solver_seconds)
            own += tokens + workloads.SOLVER_TOKENS
        self._plan.record(job, Tier.GOLD)

    async def _report_loads(self) -> None:
        while True:
            for lane, engine in self._engines.items():
                lane.observe(engine.load())
            if self.has_jobs() or not self._history:
                self._history.append((anyio.current_time(), self._ideal_seconds()))
            await anyio.sleep(LOAD_SECONDS)

    def _ideal_seconds(self) -> float:
        return sum(engine.ideal_seconds for engine in self._engines.values()) / RANKS
