"""What each way of sampling yields from a simulated teacher."""

import random
from collections import Counter
from dataclasses import dataclass

from sequent_prover.problems.problem import AnswerKind, Problem
from sequent_prover.sampling import Plan
from sequent_prover.settings import Goal
from sequent_prover.trajectory import Tier

_TOKENS = 12_000


@dataclass(frozen=True)
class Teacher:
    """A problem's chance of gold comes from a beta distribution. The hardest take half as long again."""

    gold: float
    evenness: float
    """The distribution's two parameters together. About 2 fits the paper's avg@4, pass@4 and pass^4 at 4B."""


TEACHERS = {
    "the paper's teacher, gold 75% of the time": Teacher(0.75, 2),
    "the same rate, far less even": Teacher(0.75, 0.5),
    "a weak teacher, gold 25% of the time": Teacher(0.25, 2),
}
WAYS = {"-k 4": None, "--gold 1": Goal(), "--gold 1 --pairs": Goal(pairs=True), "--gold 2": Goal(gold=2)}


def sample(teacher: Teacher, goal: Goal | None, count: int, seed: int) -> dict[str, float]:
    problems = [
        Problem(id=str(number), question="", answer="", kind=AnswerKind.TEXT) for number in range(count)
    ]
    plan, tokens = Plan(problems, goal.gold if goal else 4, goal), 0.0
    tiers = {problem.id: Counter[Tier]() for problem in problems}
    while plan.has_jobs():
        for job in plan.take():
            # Seeded by problem and sample, so that every way meets the same episodes.
            shape = teacher.evenness * teacher.gold, teacher.evenness * (1 - teacher.gold)
            chance = random.Random(f"{seed}/{job.problem.id}").betavariate(*shape)
            lucky = random.Random(f"{seed}/{job.problem.id}/{job.sample}").random() < chance
            plan.record(job, tier := Tier.GOLD if lucky else Tier.REJECTED)
            tiers[job.problem.id][tier] += 1
            tokens += _TOKENS * (1.5 - chance / 2)
    return {
        "covered, %": 100 * plan.covered / count,
        "M tokens": tokens / 1e6,
        "covered / M tokens": plan.covered / (tokens / 1e6),
        "gold traces": sum(each[Tier.GOLD] for each in tiers.values()),
        "DPO pairs": sum(each[Tier.REJECTED] for each in tiers.values() if each[Tier.GOLD]),
    }
