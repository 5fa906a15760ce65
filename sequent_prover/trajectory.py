"""A graded episode: one line of `trajectories.jsonl`."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

import msgspec

from sequent_prover.evidence.fit import Evidence
from sequent_prover.problems.problem import Problem
from sequent_runtime.episode import SolverCall, Stop, Turn
from sequent_runtime.errors import UserError
from sequent_runtime.messages import Message
from sequent_runtime.models.base import Tokens

TRAJECTORIES = "trajectories.jsonl"
RUN_MANIFEST = "run.json"


class Tier(StrEnum):
    GOLD = "gold"
    SILVER = "silver"
    REJECTED = "rejected"


class Outcome(msgspec.Struct, kw_only=True):
    """The head of a trajectory, for readers that need no more. It decodes several times faster."""

    version: Literal[1] = 1
    problem_id: str
    benchmark: str
    sample: int
    correct: bool
    stop: Stop
    tier: Tier

    @property
    def problem_key(self) -> tuple[str, str]:
        return self.benchmark, self.problem_id


class Trajectory(Outcome, kw_only=True):
    answer: str | None
    reasons: list[str]
    evidence: Evidence | None
    prompt_tokens: int
    completion_tokens: int
    seconds: float
    problem: Problem
    messages: list[Message]
    turns: list[Turn]
    solver_calls: list[SolverCall]
    sampled: Tokens | None


def trajectories_file(run: Path) -> Path:
    path = run if run.is_file() else run / TRAJECTORIES
    if not path.is_file():
        raise UserError(f"{run} is not a run: it has no {TRAJECTORIES}")
    return path
