"""The settings that decide what a rollout produces. A run folder is tied to them."""

from collections.abc import Sequence
from importlib import resources
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from sequent_prover.problems.problem import Problem
from sequent_runtime.episode import EpisodeSettings
from sequent_runtime.messages import Message
from sequent_runtime.models.base import Sampling
from sequent_runtime.solver.limits import SolverLimits

Count = Annotated[int, Meta(ge=1, le=10**6)]
EvidenceRule = Literal["ours", "paper"]

PLAIN_PROMPT = "Solve the problem step by step. End with the final answer alone, inside \\boxed{}."


def default_system_prompt() -> str:
    return (resources.files(__package__) / "system_prompt.md").read_text("utf-8").strip()


class Goal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What each problem is sampled for, where the number of samples is not fixed."""

    gold: Count = 1
    pairs: bool = False
    max_samples: Count | None = None

    def __post_init__(self) -> None:
        if self.cap < self.gold:
            raise ValueError("max_samples is less than gold")

    @property
    def cap(self) -> int:
        return self.max_samples or 4 + 4 * self.gold


class Budget(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    token_budget: Annotated[int, Meta(ge=1)] | None = None
    """Generated tokens, over the whole run."""
    time_budget: Annotated[float, Meta(gt=0)] | None = None
    """Seconds, for each start."""

    @property
    def is_set(self) -> bool:
        return bool(self.token_budget or self.time_budget)


class Shard(msgspec.Struct, frozen=True):
    index: int
    count: int

    def of(self, problems: Sequence[Problem]) -> Sequence[Problem]:
        return problems[self.index :: self.count]


class RolloutSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    k: Count = 4
    """The samples that every problem gets, whatever they turn out to be."""
    seed: int = 0
    system_prompt: str = field(default_factory=default_system_prompt)
    """Empty for no system message."""
    sampling: Sampling = Sampling()
    episode: EpisodeSettings = EpisodeSettings()
    solver: SolverLimits = SolverLimits()
    goal: Goal | None = None
    shard: Shard | None = None
    no_solver: bool = False
    evidence: EvidenceRule = "ours"

    def __post_init__(self) -> None:
        if self.no_solver and self.goal:
            raise ValueError("without the solver no trace is gold, so give a fixed k")
        if self.no_solver and self.system_prompt == default_system_prompt():
            msgspec.structs.force_setattr(self, "system_prompt", PLAIN_PROMPT)

    def opening(self, problem: Problem) -> list[Message]:
        system = [Message("system", self.system_prompt)] if self.system_prompt else []
        return [*system, Message("user", problem.prompt)]
