"""Plays episodes into a run folder. The same call resumes."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import anyio
import msgspec
from anyio.abc import TaskGroup

from sequent_prover.folders import claim_folder
from sequent_prover.grading import Grader, open_grader, ungraded
from sequent_prover.problems.problem import Problem, fingerprint_problems
from sequent_prover.sampling import Job, Plan, Spending, starting_order
from sequent_prover.settings import Budget, RolloutSettings
from sequent_prover.teacher import ScriptedTeacher
from sequent_prover.trajectory import RUN_MANIFEST, STATUS, TRAJECTORIES, Outcome, Tier, Trajectory
from sequent_prover.verifier.judge import Judge, open_judge
from sequent_prover.verifier.settings import VerifierSettings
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
from sequent_runtime.tasks import task_group
from sequent_runtime.tools import Tool, Toolbox

LOSSES, UNGRADED = "lost.jsonl", "ungraded.jsonl"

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
    verifier: VerifierSettings | None = None,
    tools: Sequence[Tool] = (),
) -> Summary:
    """Raises `InfrastructureError` if episodes are still lost, or ungraded, at the end."""
    progress = Progress(outcomes=Counter(dict.fromkeys(map(str, Tier), 0)))
    share = settings.shard.of(problems) if settings.shard else problems
    toolbox = Toolbox(tools, solver=not settings.no_solver)
    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(open_player(model_settings, settings, problems, progress))
        _allow_connections(model.lanes, concurrency)
        judge = await stack.enter_async_context(open_judge(verifier))
        made_by = {
            "model": model.name,
            "interface": model.interface,
            "problems": {"count": len(problems), "fingerprint": fingerprint_problems(problems)},
            **msgspec.structs.asdict(settings),
            "no_solver": settings.no_solver or None,
            "tools": toolbox.specs,
            **graded_by(settings.evidence, judge),
        }
        claim_folder(out / RUN_MANIFEST, made_by, TRAJECTORIES)
        journals = [stack.enter_context(open_journal(out / name)) for name in (TRAJECTORIES, LOSSES)]
        waiting = stack.enter_context(open_journal(out / UNGRADED)) if judge else None
        spending = Spending(budget, first_guess=settings.sampling.max_tokens)
        ordered, played = starting_order(share, budget, settings.seed), _played(out, progress, spending)
        plan = Plan(ordered, settings.k, settings.goal, played, breadth_first=budget.is_set)
        progress.total = plan.total
        grader = await stack.enter_async_context(
            open_grader(settings.solver, settings.evidence, judge, workers)
        )
        agent = Agent(model, grader.solver, settings.episode, progress, toolbox)
        player = _Player(agent, grader, settings, plan, spending, journals[0], journals[1], waiting)
        meter = Meter(model.name, progress, model.lanes, grader.solver, adaptive=not concurrency)
        await stack.enter_async_context(live_view(meter, out / STATUS))
        left_over = list(filter(plan.claim, read_journal(out / UNGRADED, Trajectory))) if judge else []
        # A late verdict may call for more samples of its problem.
        while True:
            async with task_group() as player.judging:
                while left_over:
                    player.judging.start_soon(player.judge, left_over.pop())
                await Dispatcher(player, model.lanes, concurrency, model_settings.outage_seconds).run()
            if not judge or player.unjudged or not (plan.has_jobs() and player.may_start(0)):
                break
    if player.unjudged:
        raise InfrastructureError(
            f"{player.unjudged} episodes wait in {out / UNGRADED} for the verifier ({progress.last_error}). "
            "The same command asks it again"
        )
    (out / UNGRADED).unlink(missing_ok=True)
    if player.lost:
        raise InfrastructureError(
            f"{len(player.lost)} episodes were lost (see {out / LOSSES}). The same command runs them again"
        )
    return Summary(
        dict(progress.outcomes), len(share), plan.covered, spending.tokens, plan.total - progress.done
    )


def graded_by(rule: str, judge: Judge | None) -> dict[str, object]:
    """For a run's manifest, in which null is the default."""
    verifier = judge and {"model": judge.name, "prompt": judge.prompt}
    return {"evidence": None if rule == "ours" else rule, "verifier": verifier}


def open_player(
    model: ModelSettings, settings: RolloutSettings, problems: Sequence[Problem], progress: Progress
) -> AbstractAsyncContextManager[Model]:
    if model.model == ScriptedTeacher.name and not model.servers:
        return nullcontext(ScriptedTeacher(problems))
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
    grader: Grader
    settings: RolloutSettings
    plan: Plan
    spending: Spending
    journal: Journal
    losses: Journal
    waiting: Journal | None
    """Episodes for the verifier, so that neither its outage nor a kill costs their tokens."""
    judging: TaskGroup = field(init=False)
    unjudged: int = 0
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
            trajectory = ungraded(problem, sample, episode)
            trajectory.adaptive = sample >= self.settings.k
            needs_judge = await self.grader.check(trajectory)
            if not needs_judge:
                await self.grader.finish(trajectory)
            await self.agent.pace.wait()
            trajectory.sampled = episode.conversation.tokens()  # Only now, since it is large.
            trajectory.seconds = episode.age()
            self.spending.record(trajectory.completion_tokens)
            self.lost.discard(job)
            if needs_judge and self.waiting:
                self.waiting.append(trajectory)
                self.judging.start_soon(self.judge, trajectory)  # Its seat is free meanwhile.
            else:
                self._record(trajectory)

    async def judge(self, trajectory: Trajectory) -> None:
        try:
            with self.agent.progress.state("grading"):
                await self.grader.finish(trajectory)
        except InfrastructureError as error:
            self.unjudged += 1
            self.agent.progress.last_error = str(error)
        else:
            self._record(trajectory)

    def _record(self, trajectory: Trajectory) -> None:
        self.journal.append(trajectory)
        self.plan.record(Job(trajectory.problem, trajectory.sample), trajectory.tier)
        self.agent.progress.outcomes[trajectory.tier] += 1
        self.agent.progress.total = self.plan.total

    def report_loss(self, job: Job, error: InfrastructureError) -> None:
        (problem, sample), progress = job, self.agent.progress
        self.lost.add(job)
        progress.lost += 1
        progress.last_error = str(error)
        self.losses.append(
            _Loss(problem_id=problem.id, benchmark=problem.benchmark, sample=sample, error=str(error))
        )
