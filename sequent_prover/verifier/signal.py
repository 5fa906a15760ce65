"""How much a group of rewards can teach GRPO. Plain arithmetic."""

import math
from collections.abc import Sequence
from statistics import fmean, pstdev

_KL_WEIGHT = 1.0


def has_signal(rewards: Sequence[float]) -> bool:
    return min(rewards) < max(rewards)


def learnability(rewards: Sequence[float]) -> float:
    """KL(old || new) for the idealised update new = old * exp(advantage) / Z. It promises nothing."""
    if not has_signal(rewards):
        return 0.0
    mean, spread = fmean(rewards), pstdev(rewards)
    return math.log(fmean(math.exp((reward - mean) / spread / _KL_WEIGHT) for reward in rewards))


def group_signal(rewards: Sequence[float]) -> dict[str, float]:
    """One group's part in each ratio."""
    return {
        "all_wrong": float(max(rewards) <= 0),
        "all_correct": float(min(rewards) > 0 and not has_signal(rewards)),
        "prompt_efficiency": float(has_signal(rewards)),
        "learnability": learnability(rewards),
    }
