"""The settings that decide what a rollout produces. A run folder is tied to them."""

from importlib import resources
from typing import Annotated

import msgspec
from msgspec import Meta, field

from sequent_runtime.episode import EpisodeSettings
from sequent_runtime.models.base import Sampling
from sequent_runtime.solver.limits import SolverLimits

Count = Annotated[int, Meta(ge=1, le=10**6)]


def default_system_prompt() -> str:
    return (resources.files(__package__) / "system_prompt.md").read_text("utf-8").strip()


class RolloutSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    k: Count = 4
    seed: int = 0
    system_prompt: str = field(default_factory=default_system_prompt)
    """Empty for no system message."""
    sampling: Sampling = Sampling()
    episode: EpisodeSettings = EpisodeSettings()
    solver: SolverLimits = SolverLimits()
