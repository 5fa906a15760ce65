"""Gives an episode its answer and its tier, from nothing but what a trajectory stores."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import msgspec

from sequent_prover.answers.checker import Checker, open_checker
from sequent_prover.answers.rules import stated_answer
from sequent_prover.answers.verdict import different
from sequent_prover.evidence.grounding import statement
from sequent_prover.evidence.paper import passes_paper
from sequent_prover.evidence.weigh import weigh_evidence
from sequent_prover.problems.problem import Problem
from sequent_prover.settings import EvidenceRule
from sequent_prover.trajectory import Tier, Trajectory
from sequent_prover.verifier.judge import Judge
from sequent_runtime.episode import Episode, SolverCall, Stop
from sequent_runtime.solver.limits import SolverLimits
from sequent_runtime.solver.pool import SolverPool


def ungraded(problem: Problem, sample: int, episode: Episode) -> Trajectory:
    return Trajectory(
        problem_id=problem.id,
        benchmark=problem.benchmark,
        sample=sample,
        correct=False,
        stop=episode.stop,
        tier=Tier.REJECTED,
        answer=episode.answer,
        reasons=[],
        evidence=None,
        prompt_tokens=sum(turn.usage.prompt_tokens for turn in episode.turns),
        completion_tokens=sum(turn.usage.completion_tokens for turn in episode.turns),
        started_at=round(episode.started_at, 4),
        seconds=episode.age(),
        lane=episode.lane,
        problem=problem,
        messages=episode.messages,
        turns=episode.turns,
        solver_calls=episode.solver_calls,
    )


def seen_calls(trajectory: Trajectory) -> list[SolverCall]:
    """A call in the same turn as `finish` cannot have informed the answer."""
    return [call for call in trajectory.solver_calls if call.turn < len(trajectory.turns) - 1]


def find_answer(trajectory: Trajectory) -> str | None:
    """What was passed to `finish`, or else what the last turn states, if it is whole and made no call."""
    own = [message for message in trajectory.messages if message.role == "assistant"]
    if own and own[-1].tool_calls:
        return trajectory.answer if trajectory.stop is Stop.FINISHED else None
    return (
        stated_answer(trajectory.problem, own[-1].content)
        if own and not trajectory.turns[-1].cut_off
        else None
    )


@dataclass
class Grader:
    solver: SolverPool
    checker: Checker
    judge: Judge | None
    rule: EvidenceRule

    async def check(self, trajectory: Trajectory) -> bool:
        """Apply the answer rules. Returns whether the verifier model is still to be asked."""
        trajectory.answer = answer = find_answer(trajectory)
        trajectory.verdict = (
            await self.checker.check(trajectory.problem, answer) if answer else different("empty")
        )
        return bool(self.judge) and trajectory.verdict.outcome == "undecided"

    async def finish(self, trajectory: Trajectory) -> None:
        """After `check`. Raises `InfrastructureError` if the verifier is needed and cannot be reached."""
        problem, verdict, answer = trajectory.problem, trajectory.verdict, trajectory.answer
        assert verdict is not None
        if verdict.outcome != "undecided":
            trajectory.judgement = None
        elif self.judge and answer:
            trajectory.judgement = await self.judge.judge(problem, answer)
        trajectory.correct = bool(verdict or (trajectory.judgement and trajectory.judgement.accepted))
        trajectory.tier, trajectory.evidence, trajectory.reasons = Tier.REJECTED, None, []
        if trajectory.stop is not Stop.FINISHED:
            trajectory.reasons.append(f"the episode ended without finish ({trajectory.stop})")
        if not trajectory.correct:
            doubt = f"the answer is not shown to be right ({verdict.decided_by})"
            wrong = doubt if verdict.outcome == "undecided" else "the answer is wrong"
            trajectory.reasons.append(wrong if answer else "no answer was given")
        if trajectory.reasons:
            return
        calls = seen_calls(trajectory)
        trajectory.evidence, trajectory.reasons = await weigh_evidence(problem, calls, self.solver)
        gold = bool(trajectory.evidence and trajectory.evidence.supports)
        if self.rule == "paper":
            gold, trajectory.reasons = passes_paper(statement(problem), calls)
        trajectory.tier = Tier.GOLD if gold else Tier.SILVER


@asynccontextmanager
async def open_grader(
    limits: SolverLimits, rule: EvidenceRule, judge: Judge | None, workers: int | None = None
) -> AsyncIterator[Grader]:
    async with (
        SolverPool(workers=workers, **msgspec.structs.asdict(limits)) as solver,
        open_checker(workers) as checker,
    ):
        yield Grader(solver, checker, judge, rule)
