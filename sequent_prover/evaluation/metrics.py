"""The metrics that need all the samples of a problem. Plain arithmetic."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations
from math import comb
from operator import add
from statistics import fmean
from typing import NamedTuple

from sequent_prover.evaluation.facts import EPISODE_METRICS, Facts, Ratio, divergence

COUNTS = (
    "tool_efficiency",
    "turn_efficiency",
    "turns_to_evidence",
    "tokens",
    "context_tokens",
    "calls",
    "learnability",
)
"""These are means. Every other metric is a fraction."""

_MOST_PEERS, _LARGEST_PARTIAL_VOTE = 16, 32


class Tally(NamedTuple):
    samples: int
    correct: int
    rivals: tuple[int, ...] = ()
    """How many gave each wrong answer. A sample with no answer has no vote."""


@dataclass(slots=True)
class Samples:
    """What has been read of one problem."""

    category: str
    numbers: set[int] = field(default_factory=set)
    correct: int = 0
    votes: list[str] = field(default_factory=list)
    is_formula: bool = False
    ratios: "array[float]" = field(default_factory=lambda: array("d", [0] * 2 * len(EPISODE_METRICS)))
    scripts: list[tuple[int, int, "array[float]"]] = field(default_factory=list)
    """The number, skeleton and productions of its first samples that have a script."""

    def add(self, facts: Facts) -> None:
        self.numbers.add(facts.outcome.sample)
        self.correct += facts.outcome.correct
        self.is_formula = facts.is_formula
        self.ratios = array("d", map(add, self.ratios, facts.ratios))
        if facts.vote is not None:
            self.votes.append(facts.vote)
        if facts.productions and facts.outcome.sample < _MOST_PEERS:
            self.scripts.append((facts.outcome.sample, hash(facts.skeleton), facts.productions))

    @property
    def tally(self) -> Tally:
        return Tally(len(self.numbers), self.correct, tuple(sorted(Counter(self.votes).values())))

    @property
    def tokens(self) -> float:
        return self.ratios[2 * EPISODE_METRICS.index("tokens")] / len(self.numbers)

    def row(self, k: int) -> list[float]:
        """The numerators and denominators of `metric_names(k)`, in turn."""
        scripts = sorted(self.scripts)
        pairs = [divergence(first[2], second[2]) for first, second in combinations(scripts, 2)]
        variety = len({skeleton for _, skeleton, _ in scripts}) - 1
        peers = (variety / (len(scripts) - 1), 1, fmean(pairs), 1) if pairs else (0, 0, 0, 0)
        return [*(part for ratio in accuracy(k, self.tally).values() for part in ratio), *self.ratios, *peers]


def metric_names(k: int) -> list[str]:
    return [*accuracy(k, Tally(1, 0)), *EPISODE_METRICS, "skeleton_variation", "peer_divergence"]


def sizes(k: int) -> list[int]:
    return [*(2**power for power in range((k - 1).bit_length())), k]


@lru_cache(4096)
def accuracy(k: int, tally: Tally) -> dict[str, Ratio]:
    def ratio(score: float | None) -> Ratio:
        return (0, 0) if score is None else (score, 1)

    several = [size for size in sizes(k) if size > 1 or k == 1]
    return {
        f"avg@{k}": (tally.correct / tally.samples, 1),
        **{f"pass@{size}": ratio(pass_at(size, tally)) for size in sizes(k)},
        **{f"pass^{size}": ratio(pass_all(size, tally)) for size in several},
        **{
            f"maj@{size}": ratio(majority(size, tally))
            for size in several
            if size <= _LARGEST_PARTIAL_VOTE or size == k
        },
        "stability": (pass_all(k, tally) or 0, pass_at(k, tally) or 0),
    }


def pass_at(k: int, tally: Tally) -> float | None:
    return 1 - comb(tally.samples - tally.correct, k) / comb(tally.samples, k) if tally.samples >= k else None


def pass_all(k: int, tally: Tally) -> float | None:
    return comb(tally.correct, k) / comb(tally.samples, k) if tally.samples >= k else None


@lru_cache(4096)
def majority(k: int, tally: Tally) -> float | None:
    """The chance that the right answer wins a vote of k of the samples, with ties drawn by lot."""
    if tally.samples < k:
        return None
    if tally.samples == k:
        wins = tally.correct >= max(tally.rivals, default=1)
        return wins / (1 + tally.rivals.count(tally.correct))
    silent = tally.samples - tally.correct - sum(tally.rivals)
    total = 0.0
    for right in range(1, min(k, tally.correct) + 1):
        for (votes, ties), ways in _ways_to_lose(tally.rivals, right, k - right).items():
            total += comb(tally.correct, right) * ways * comb(silent, k - right - votes) / (1 + ties)
    return total / comb(tally.samples, k)


def _ways_to_lose(rivals: Sequence[int], right: int, room: int) -> Counter[tuple[int, int]]:
    """The ways to draw wrong votes so that none outnumbers `right`, by their number and their ties."""
    ways = Counter({(0, 0): 1})
    for rival in rivals:
        before, ways = ways, Counter()
        for (votes, ties), count in before.items():
            for drawn in range(min(rival, right, room - votes) + 1):
                ways[votes + drawn, ties + (drawn == right)] += count * comb(rival, drawn)
    return ways
