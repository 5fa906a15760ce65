"""Plays k episodes of each problem into a run folder. The same call resumes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Literal, NamedTuple

import anyio
import msgspec

from sequent_prover.folders import claim_folder
from sequent_prover.grading import grade
from sequent_prover.problems.problem import Problem, fingerprint
from sequent_prover.settings import RolloutSettings
from sequent_prover.teacher import ScriptedTeacher
from sequent_prover.trajectory import RUN_MANIFEST, TRAJECTORIES, Outcome, Tier
from sequent_runtime.episode import Agent
from sequent_runtime.errors import InfrastructureError
from sequent_runtime.journal import Journal, open_journal, read_journal
from sequent_runtime.live import live_view
from sequent_runtime.messages import Message
from sequent_runtime.models.base import Model, ModelSettings
from sequent_runtime.models.connect import open_model
from sequent_runtime.progress import Progress
from sequent_runtime.scheduler import run_jobs
from sequent_runtime.solver.pool import SolverPool
from sequent_runtime.tools import TOOLS

LOSSES = "lost.jsonl"


class _Job(NamedTuple):
    problem: Problem
    sample: int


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
    concurrency: int | None = None,
    workers: int | None = None,
) -> Progress:
    """Raises `InfrastructureError` if episodes are still missing at the end."""
    progress = Progress(len(problems) * settings.k, Counter(dict.fromkeys(map(str, Tier), 0)))
    async with _open_model(model_settings, settings, progress) as model:
        made_by = {
            "model": model.name,
            "interface": model.interface,
            "problems": {"count": len(problems), "fingerprint": fingerprint(problems)},
            **msgspec.structs.asdict(settings),
            "tools": TOOLS,
        }
        claim_folder(out / RUN_MANIFEST, made_by, TRAJECTORIES)
        with open_journal(out / TRAJECTORIES) as journal, open_journal(out / LOSSES) as losses:
            jobs = _unplayed(problems, settings.k, out, progress)
            async with (
                SolverPool(workers=workers, **msgspec.structs.asdict(settings.solver)) as solver,
                live_view(model.name, progress),
            ):
                player = _Player(Agent(model, solver, settings.episode, progress), settings, journal, losses)
                await run_jobs(
                    jobs, player.play, player.report_loss, min(concurrency or model.concurrency, len(jobs))
                )
    if missing := progress.total - progress.done:
        raise InfrastructureError(
            f"{missing} episodes were lost (see {out / LOSSES}). The same command runs them again"
        )
    return progress


def _open_model(
    model: ModelSettings, settings: RolloutSettings, progress: Progress
) -> AbstractAsyncContextManager[Model]:
    if model.model == ScriptedTeacher.name and not model.servers:
        return nullcontext(ScriptedTeacher())
    return open_model(model, settings.sampling, progress)


def _unplayed(problems: Sequence[Problem], k: int, out: Path, progress: Progress) -> list[_Job]:
    played = set()
    for outcome in read_journal(out / TRAJECTORIES, Outcome):
        played.add((*outcome.problem_key, outcome.sample))
        progress.outcomes[outcome.tier] += 1
    # A problem's samples start together, so that they share its prompt in the server's cache.
    return [
        _Job(problem, sample)
        for problem in problems
        for sample in range(k)
        if (problem.benchmark, problem.id, sample) not in played
    ]


class _Player(NamedTuple):
    agent: Agent
    settings: RolloutSettings
    journal: Journal
    losses: Journal

    async def play(self, job: _Job) -> None:
        (problem, sample), progress = job, self.agent.progress
        system = [Message("system", self.settings.system_prompt)] if self.settings.system_prompt else []
        seed = f"{self.settings.seed}/{problem.benchmark}/{problem.id}/{sample}"
        episode = await self.agent.play([*system, Message("user", problem.prompt)], seed)
        # Shielded, so that Ctrl-C cannot lose an episode whose tokens are all paid for.
        with anyio.CancelScope(shield=True), progress.state("grading"):
            trajectory = await grade(problem, sample, episode, self.agent.solver)
            self.journal.append(trajectory)
            progress.outcomes[trajectory.tier] += 1

    def report_loss(self, job: _Job, error: InfrastructureError) -> None:
        self.agent.progress.lost += 1
        self.agent.progress.last_error = str(error)
        self.losses.append(
            _Loss(
                problem_id=job.problem.id,
                benchmark=job.problem.benchmark,
                sample=job.sample,
                error=str(error),
            )
        )
