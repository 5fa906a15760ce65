"""Which episodes a run still needs, in what order, and whether its budget allows another. Plain logic."""

import random
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import NamedTuple

from sequent_prover.problems.problem import Problem
from sequent_prover.settings import Budget, Goal
from sequent_prover.trajectory import Outcome, Tier

_MOST_TOGETHER = 16  # More samples than this are worth spreading over ranks.
_SAMPLES_FOR_A_CONTRAST = 4
"""A problem that is always gold would otherwise be sampled up to the cap, for nothing."""


class Job(NamedTuple):
    problem: Problem
    sample: int


@dataclass(slots=True)
class _Tally:
    problem: Problem
    issued: set[int] = field(default_factory=set)
    played: int = 0
    gold: int = 0


class Plan:
    """Every problem gets `k` samples. With a goal, it gets more, one at a time, while it falls short."""

    def __init__(
        self,
        problems: Sequence[Problem],
        k: int,
        goal: Goal | None = None,
        played: Iterable[tuple[tuple[str, str], int, Tier]] = (),
        *,
        breadth_first: bool = False,
    ) -> None:
        """`problems` come in the order in which they should start."""
        self._k, self._goal, self._breadth_first = k, goal, breadth_first
        self._tallies = {problem.key: _Tally(problem) for problem in problems}
        for key, sample, tier in played:
            if tally := self._tallies.get(key):
                tally.issued.add(sample)
                tally.played += 1
                tally.gold += tier is Tier.GOLD
        tallies = self._tallies.values()
        self.total = sum(map(self._wanted, tallies))
        """Episodes played, and known to be needed."""
        self._queue = deque(tally for tally in tallies if self._due(tally))
        if breadth_first:
            self._queue = deque(sorted(self._queue, key=lambda tally: tally.played >= k))

    def has_jobs(self) -> bool:
        while self._queue and self._due(self._queue[0]) <= 0:
            self._queue.popleft()
        return bool(self._queue)

    def take(self) -> list[Job]:
        tally = self._queue[0]
        fresh = (sample for sample in count() if sample not in tally.issued)
        samples = list(islice(fresh, min(self._due(tally), _MOST_TOGETHER)))
        tally.issued.update(samples)
        return [Job(tally.problem, sample) for sample in samples]

    def claim(self, outcome: Outcome) -> bool:
        """Count an episode as in flight. False if it already is, or has been recorded."""
        issued = self._tallies[outcome.problem_key].issued
        fresh = outcome.sample not in issued
        issued.add(outcome.sample)
        return fresh

    def record(self, job: Job, tier: Tier) -> None:
        tally = self._tallies[job.problem.key]
        wanted = self._wanted(tally)
        tally.played += 1
        tally.gold += tier is Tier.GOLD
        if more := self._wanted(tally) - wanted:
            self.total += more
            # A hard problem is a long chain of episodes, so it goes first. But a fresh one is the
            # likelier to pay, which matters more under a budget.
            (self._queue.append if self._breadth_first else self._queue.appendleft)(tally)

    @property
    def covered(self) -> int:
        """Problems with a gold trace."""
        return sum(tally.gold > 0 for tally in self._tallies.values())

    def _due(self, tally: _Tally) -> int:
        return self._wanted(tally) - len(tally.issued)

    def _wanted(self, tally: _Tally) -> int:
        if not self._goal:
            return max(self._k, tally.played)
        lacks_contrast = self._goal.pairs and tally.gold == tally.played < _SAMPLES_FOR_A_CONTRAST
        short_by = max(self._goal.gold - tally.gold, lacks_contrast)
        return max(tally.played, min(tally.played + short_by, self._goal.cap))


def starting_order(problems: Sequence[Problem], budget: Budget, seed: int) -> list[Problem]:
    if budget.is_set:  # Shuffled, so that what the budget buys is a fair sample.
        return random.Random(seed).sample(list(problems), len(problems))
    # A long problem is likely to be a long episode, which should not be the last to start.
    return sorted(problems, key=lambda problem: -len(problem.prompt))


@dataclass
class Spending:
    """A budget stops new episodes and never cuts one short, which would throw away the longest."""

    budget: Budget
    first_guess: int
    """The tokens of an episode, until enough have ended."""
    tokens: int = 0
    episodes: int = 0
    _squares: int = 0

    def record(self, tokens: int) -> None:
        self.tokens += tokens
        self.episodes += 1
        self._squares += tokens**2

    def allows(self, in_flight: int, seconds: float) -> bool:
        if self.budget.time_budget is not None and seconds >= self.budget.time_budget:
            return False
        # The episodes in flight are the long ones: the mean by length allows for that, once most have ended.
        each = max(self._squares / max(self.tokens, 1), self.first_guess * (self.episodes <= 2 * in_flight))
        return self.budget.token_budget is None or self.tokens + in_flight * each < self.budget.token_budget
