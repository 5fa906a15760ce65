"""Gives an episode its answer and its tier."""

from sequent_prover.answers.check import is_correct, stated_answer
from sequent_prover.evidence.weigh import weigh_evidence
from sequent_prover.problems.problem import Problem
from sequent_prover.trajectory import Tier, Trajectory
from sequent_runtime.episode import Episode, Stop
from sequent_runtime.solver.pool import SolverPool


async def grade(problem: Problem, sample: int, episode: Episode, solver: SolverPool) -> Trajectory:
    answer = episode.answer or stated_answer(problem, episode.last_words)
    correct = answer is not None and is_correct(problem, answer)
    tier, evidence, reasons = Tier.REJECTED, None, []
    if episode.stop is not Stop.FINISHED:
        reasons.append(f"the episode ended without finish ({episode.stop})")
    if not correct:
        reasons.append("no answer was given" if answer is None else "the answer is wrong")
    if not reasons:
        # A call in the same turn as `finish` cannot have informed the answer.
        seen = [call for call in episode.solver_calls if call.turn < len(episode.turns) - 1]
        evidence, reasons = await weigh_evidence(problem, seen, solver)
        tier = Tier.GOLD if evidence and evidence.fit != "contradicts" else Tier.SILVER
    return Trajectory(
        problem_id=problem.id,
        benchmark=problem.benchmark,
        sample=sample,
        correct=correct,
        stop=episode.stop,
        tier=tier,
        answer=answer,
        reasons=reasons,
        evidence=evidence,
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
