"""A graded episode: one line of `trajectories.jsonl`."""

from enum import StrEnum
from typing import Literal

import msgspec

from sequent_prover.answers.verdict import Verdict
from sequent_prover.evidence.record import Evidence
from sequent_prover.problems.problem import Problem
from sequent_prover.verifier.settings import Judgement
from sequent_runtime.episode import SolverCall, Stop, Turn
from sequent_runtime.messages import Message
from sequent_runtime.models.base import Tokens

TRAJECTORIES = "trajectories.jsonl"
RUN_MANIFEST = "run.json"
STATUS = "status.json"
SUMMARY = "summary.json"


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
    adaptive: bool = False
    """It was drawn because of how earlier samples turned out."""
    completion_tokens: int = 0

    @property
    def problem_key(self) -> tuple[str, str]:
        return self.benchmark, self.problem_id


class Answered(Outcome, kw_only=True):
    """A trajectory's problem and grade, without its conversation."""

    answer: str | None
    reasons: list[str]
    verdict: Verdict | None = None
    """The rules' own."""
    judgement: Judgement | None = None
    """The verifier model's, where it was asked."""
    problem: Problem


class Trajectory(Answered, kw_only=True):
    evidence: Evidence | None
    """By our rule, whichever rule set the tier."""
    prompt_tokens: int
    started_at: float
    seconds: float
    lane: str
    messages: list[Message]
    turns: list[Turn]
    solver_calls: list[SolverCall]
    sampled: Tokens | None = None
