"""Accuracy and reliability, with intervals. Plain arithmetic over each problem's count of right answers."""

from collections.abc import Callable, Sequence
from functools import partial
from math import comb
from typing import NamedTuple

import msgspec
import numpy as np

_RESAMPLES = 10_000
_Z = 1.959964


class Tally(NamedTuple):
    samples: int
    correct: int


class Estimate(msgspec.Struct, frozen=True):
    """A fraction and its 95% interval."""

    value: float
    low: float
    high: float
    problems: int


Metric = Callable[[Tally], float | None]
"""A problem's score, or None if it has too few samples to give one."""


def average(tally: Tally) -> float:
    return tally.correct / tally.samples


def pass_at(k: int, tally: Tally) -> float | None:
    return 1 - comb(tally.samples - tally.correct, k) / comb(tally.samples, k) if tally.samples >= k else None


def pass_all(k: int, tally: Tally) -> float | None:
    return comb(tally.correct, k) / comb(tally.samples, k) if tally.samples >= k else None


def metrics_for(k: int) -> dict[str, Metric]:
    sizes = [*(2**power for power in range((k - 1).bit_length())), k]
    return {
        f"avg@{k}": average,
        **{f"pass@{size}": partial(pass_at, size) for size in sizes},
        **{f"pass^{size}": partial(pass_all, size) for size in sizes if size > 1 or k == 1},
    }


def estimate(scores: Sequence[float], *, floor: float = 0.0) -> Estimate:
    """The mean of problems' scores, which lie between `floor` and 1, resampled by problem."""
    values, counts = np.unique(scores, return_counts=True)
    size, mean = len(scores), float(np.mean(scores))
    if len(values) == 1:
        # Every resample would agree and claim certainty, so allow for a share of unseen problems.
        unseen = _Z**2 / (size + _Z**2)
        return Estimate(mean, mean - unseen * (mean - floor), mean + unseen * (1 - mean), size)
    # Drawing counts of the few distinct scores resamples problems, at a cost that does not grow with them.
    means = np.random.default_rng(0).multinomial(size, counts / size, _RESAMPLES) @ values / size
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(mean, float(low), float(high), size)
