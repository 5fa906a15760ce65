"""Plays episodes into a run folder. The same call resumes."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import anyio
import msgspec

from sequent_prover.folders import claim_folder
from sequent_prover.grading import grade
from sequent_prover.problems.problem import Problem, fingerprint
from sequent_prover.sampling import Job, Plan, Spending, starting_order
from sequent_prover.settings import Budget, RolloutSettings
from sequent_prover.teacher import ScriptedTeacher
from sequent_prover.trajectory import RUN_MANIFEST, STATUS, TRAJECTORIES, Outcome, Tier
from sequent_runtime.descriptors import allow_connections
from sequent_runtime.episode import Agent
from sequent_runtime.errors import InfrastructureError, UserError
from sequent_runtime.journal import Journal, open_journal, read_journal
from sequent_runtime.models.base import Model, ModelSettings
from sequent_runtime.models.connect import open_model
from sequent_runtime.monitoring.live import live_view
from sequent_runtime.monitoring.progress import Progress
from sequent_runtime.monitoring.status import Meter
from sequent_runtime.scheduling.dispatcher import Dispatcher
from sequent_runtime.scheduling.lanes import Lane, Seat
from sequent_runtime.solver.pool import SolverPool
from sequent_runtime.tools import TOOLS

LOSSES = "lost.jsonl"

_NO_BUDGET = Budget()


class Summary(msgspec.Struct):
    """Of the whole run, earlier starts included."""

    tiers: dict[str, int]
    problems: int
    problems_with_gold: int
    completion_tokens: int
    unplayed: int
    """Episodes that the budget did not allow."""


class _Loss(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    problem_id: str
    benchmark: str
    sample: int
    error: str


async def rollout(
    problems: Sequence[Problem],
    model_settings: ModelSettings,
    settings: RolloutSettings,
    out: Path,
    *,
    budget: Budget = _NO_BUDGET,
    concurrency: int | None = None,
    workers: int | None = None,
) -> Summary:
    """Raises `InfrastructureError` if episodes are still lost at the end."""
    progress = Progress(outcomes=Counter(dict.fromkeys(map(str, Tier), 0)))
    share = settings.shard.of(problems) if settings.shard else problems
    async with _open_model(model_settings, settings, progress) as model:
        _allow_connections(model.lanes, concurrency)
        made_by = {
            "model": model.name,
            "interface": model.interface,
            "problems": {"count": len(problems), "fingerprint": fingerprint(problems)},
            **msgspec.structs.asdict(settings),
            "tools": TOOLS,
        }
        claim_folder(out / RUN_MANIFEST, made_by, TRAJECTORIES)
        with open_journal(out / TRAJECTORIES) as journal, open_journal(out / LOSSES) as losses:
            spending = Spending(budget, first_guess=settings.sampling.max_tokens)
            ordered, played = starting_order(share, budget, settings.seed), _played(out, progress, spending)
            plan = Plan(ordered, settings.k, settings.goal, played, breadth_first=budget.is_set)
            progress.total = plan.total
            async with SolverPool(workers=workers, **msgspec.structs.asdict(settings.solver)) as solver:
                agent = Agent(model, solver, settings.episode, progress)
                player = _Player(agent, settings, plan, spending, journal, losses)
                meter = Meter(model.name, progress, model.lanes, solver, adaptive=not concurrency)
                async with live_view(meter, out / STATUS):
                    await Dispatcher(player, model.lanes, concurrency, model_settings.outage_seconds).run()
    if player.lost:
        raise InfrastructureError(
            f"{len(player.lost)} episodes were lost (see {out / LOSSES}). The same command runs them again"
        )
    return Summary(
        dict(progress.outcomes), len(share), plan.covered, spending.tokens, plan.total - progress.done
    )


def _open_model(
    model: ModelSettings, settings: RolloutSettings, progress: Progress
) -> AbstractAsyncContextManager[Model]:
    if model.model == ScriptedTeacher.name and not model.servers:
        return nullcontext(ScriptedTeacher())
    return open_model(model, settings.sampling, progress)


def _allow_connections(lanes: Sequence[Lane], concurrency: int | None) -> None:
    allowed = allow_connections(concurrency or sum(lane.cap for lane in lanes))
    if concurrency and allowed < concurrency:
        raise UserError(f"only {allowed} connections may be open: lower --concurrency or raise `ulimit -Hn`")
    for lane in lanes:
        lane.cap = min(lane.cap, max(1, allowed // len(lanes)))


def _played(out: Path, progress: Progress, spending: Spending) -> Iterator[tuple[tuple[str, str], int, Tier]]:
    for outcome in read_journal(out / TRAJECTORIES, Outcome):
        progress.outcomes[outcome.tier] += 1
        spending.record(outcome.completion_tokens)
        yield outcome.problem_key, outcome.sample, outcome.tier


@dataclass
class _Player:
    agent: Agent
    settings: RolloutSettings
    plan: Plan
    spending: Spending
    journal: Journal
    losses: Journal
    lost: set[Job] = field(default_factory=set)
    started: float = field(default_factory=time.monotonic)

    def has_jobs(self) -> bool:
        return self.plan.has_jobs()

    def take(self) -> list[Job]:
        return self.plan.take()

    def may_start(self, in_flight: int) -> bool:
        allowed = self.spending.allows(in_flight, time.monotonic() - self.started)
        self.agent.progress.draining = not allowed
        return allowed

    async def play(self, job: Job, seat: Seat) -> None:
        (problem, sample), progress = job, self.agent.progress
        seed = f"{self.settings.seed}/{problem.benchmark}/{problem.id}/{sample}"
        episode = await self.agent.play(self.settings.opening(problem), seed, seat)
        # Shielded, so that Ctrl-C cannot lose an episode whose tokens are all paid for.
        with anyio.CancelScope(shield=True), progress.state("grading"):
            trajectory = await grade(problem, sample, episode, self.agent.solver)
            await self.agent.pace.wait()
            trajectory.sampled = episode.conversation.tokens()  # Only now, since it is large.
            trajectory.adaptive = sample >= self.settings.k
            self.journal.append(trajectory)
            self.plan.record(job, trajectory.tier)
            self.spending.record(trajectory.completion_tokens)
            self.lost.discard(job)
            progress.outcomes[trajectory.tier] += 1
            progress.total = self.plan.total

    def report_loss(self, job: Job, error: InfrastructureError) -> None:
        (problem, sample), progress = job, self.agent.progress
        self.lost.add(job)
        progress.lost += 1
        progress.last_error = str(error)
        self.losses.append(
            _Loss(problem_id=problem.id, benchmark=problem.benchmark, sample=sample, error=str(error))
        )
