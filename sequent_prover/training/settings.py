"""The settings of the trainers that know of answers: GRPO, and the verifier's."""

from typing import Annotated, Literal

from msgspec import Meta

from sequent_training.settings import GrpoSettings, SftSettings


class OnlineSettings(GrpoSettings, frozen=True, kw_only=True):
    max_tokens: Annotated[int, Meta(ge=1)] = 16384
    """For each turn."""
    refills: Annotated[int, Meta(ge=0)] = 0
    """How many times a step may replace its groups of equal rewards with new problems."""
    evidence_weight: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """The share of a right answer's reward that it gets only if it is gold."""
    reward: str | None = None
    """`module:function`, which takes a trajectory and our reward, and gives the reward to use."""
    rollout_gpus: str | None = None
    """Those that only serve. Left out, rollout and training share all the GPUs, in turn."""


class VerifierTraining(SftSettings, frozen=True, kw_only=True):
    """TinyV's schedule. On 8 GPUs an update has its 1,024 pairs."""

    schedule: Literal["linear", "cosine", "constant"] = "cosine"
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    batch_size: Annotated[int, Meta(ge=1)] = 16
