"""Scores a stored run, alone or against another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
import numpy as np

from sequent_prover.answers.checker import check_answer
from sequent_prover.evaluation.facts import read_facts
from sequent_prover.evaluation.intervals import Draws, Estimate, Matrix, Scores, estimate, resample, scores
from sequent_prover.evaluation.metrics import Samples, majority, metric_names, sizes
from sequent_prover.runs import StoredRun
from sequent_prover.trajectory import Tier
from sequent_runtime.errors import UserError

Key = tuple[str, str]

_MOST_SPELLINGS = 16
_LEVELS = ("none", "some", "all")


class Breakdown(msgspec.Struct):
    overall: Scores
    """Each problem counts alike. So it does in a category."""
    macro: Scores
    """Each benchmark counts alike."""
    benchmarks: dict[str, Scores]
    categories: dict[str, Scores]


class Vote(msgspec.Struct):
    samples: int
    tokens: float
    score: Estimate


class MatchedTokens(msgspec.Struct):
    """A vote of the other run's samples, against the largest vote of the first's that costs no more."""

    first: Vote
    other: Vote
    difference: Estimate


class Comparison(Breakdown):
    """The other run's scores less the first's, on the problems that they share."""

    transitions: dict[str, Scores]
    """Of the problems that the first got right in none, some or all samples, the shares for the other."""
    matched_tokens: list[MatchedTokens]


class Report(Breakdown, omit_defaults=True):
    k: int
    problems: int
    episodes: int
    missing: int
    """Episodes that the run should have and does not. They are never counted as wrong."""
    tiers: dict[str, int]
    stops: dict[str, int]
    judges: dict[str, int]
    """How many answers each verifier model and prompt judged."""
    other: "Report | None" = None
    difference: Scores | None = None
    comparison: Comparison | None = None


@dataclass
class ScoredRun:
    name: str
    k: int = 0
    expected: int = 0
    problems: dict[Key, Samples] = field(default_factory=dict)
    tiers: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(map(str, Tier), 0)))
    stops: Counter[str] = field(default_factory=Counter)
    judges: Counter[str] = field(default_factory=Counter)

    def matrix(self, keys: Sequence[Key], k: int) -> Matrix:
        return np.fromiter(
            (self.problems[key].row(k) for key in keys), np.dtype((float, 2 * len(metric_names(k))))
        )

    @cached_property
    def report(self) -> Report:
        groups = _by_benchmark(self.problems)
        draws = {
            name: resample(self.matrix(keys, self.k), seed)
            for seed, (name, keys) in enumerate(groups.items())
        }
        return Report(
            *_broken_down(self, groups, draws, self.k),
            k=self.k,
            problems=len(self.problems),
            episodes=self.tiers.total(),
            missing=max(0, self.expected - self.tiers.total()),
            tiers=dict(self.tiers),
            stops=dict(self.stops),
            judges=dict(self.judges),
        )


def evaluate(run: StoredRun, other: StoredRun | None = None, *, first_samples: bool = False) -> Report:
    first = read_run(run, first_samples)
    if not other:
        return first.report
    second = read_run(other, first_samples)
    if not (comparison := compare(first, second)):
        raise UserError(f"{run.name} and {other.name} have no problem in common")
    return msgspec.structs.replace(
        first.report, other=second.report, difference=comparison.overall, comparison=comparison
    )


def read_run(run: StoredRun, first_samples: bool = False) -> ScoredRun:
    refusal = UserError(
        f"{run.name} sampled each problem until it was gold, which would bias every score. "
        "Evaluate a run made with -k, or pass --first-samples to score only the samples that all problems got"
    )
    if run.settings and run.settings.get("goal") and not first_samples:
        raise refusal
    scored = ScoredRun(run.name)
    for facts in read_facts(run.files):
        if (outcome := facts.outcome).adaptive:
            if first_samples:
                continue
            raise refusal
        if not (samples := scored.problems.get(outcome.problem_key)):
            samples = scored.problems[outcome.problem_key] = Samples(facts.category)
        if outcome.sample in samples.numbers:
            raise UserError(
                f"{run.name}: sample {outcome.sample} of problem {outcome.problem_id!r} appears twice"
            )
        samples.add(facts)
        scored.tiers[outcome.tier] += 1
        scored.stops[outcome.stop] += 1
        if facts.judge:
            scored.judges[facts.judge] += 1
    if not scored.problems:
        raise UserError(f"{run.name} has no episodes")
    for samples in scored.problems.values():
        if samples.is_formula and samples.correct:
            samples.votes = _merged(samples.votes)
    scored.k = (
        run.settings["k"] if run.settings else max(len(each.numbers) for each in scored.problems.values())
    )
    scored.expected = scored.k * (run.settings["problems"]["count"] if run.settings else len(scored.problems))
    return scored


def _merged(votes: list[str]) -> list[str]:
    """Two spellings of one wrong formula must vote together, or the right answer would win too often."""
    leaders: dict[str, str] = {}
    for vote in sorted(set(votes))[:_MOST_SPELLINGS]:
        leaders[vote] = next(
            (each for each in sorted(set(leaders.values())) if check_answer(each, vote)), vote
        )
    return [leaders.get(vote, vote) for vote in votes]


def compare(first: ScoredRun, second: ScoredRun) -> Comparison | None:
    if not (groups := _by_benchmark(first.problems.keys() & second.problems.keys())):
        return None
    k, shared = min(first.k, second.k), [key for keys in groups.values() for key in keys]
    draws = {
        name: resample(np.hstack([first.matrix(keys, k), second.matrix(keys, k)]), seed, paired=True)
        for seed, (name, keys) in enumerate(groups.items())
    }
    return Comparison(
        *_broken_down(first, groups, draws, k),
        _transitions(first, second, shared),
        _matched(first, second, shared),
    )


def _by_benchmark(keys: Iterable[Key]) -> dict[str, list[Key]]:
    groups = defaultdict(list)
    for key in sorted(keys):
        groups[key[0]].append(key)
    return groups


def _broken_down(
    run: ScoredRun, groups: dict[str, list[Key]], draws: dict[str, Draws], k: int
) -> tuple[Scores, Scores, dict[str, Scores], dict[str, Scores]]:
    names, categories = metric_names(k), defaultdict(list)
    for benchmark, keys in groups.items():
        categories[run.problems[keys[0]].category or "other"].append(draws[benchmark])
    return (
        scores(names, draws.values()),
        scores(names, draws.values(), macro=True),
        {name: scores(names, [each]) for name, each in draws.items()},
        {name: scores(names, each) for name, each in sorted(categories.items())},
    )


def _transitions(first: ScoredRun, second: ScoredRun, shared: Sequence[Key]) -> dict[str, Scores]:
    def level(samples: Samples) -> str:
        return _LEVELS[(samples.correct > 0) + (samples.correct == len(samples.numbers))]

    rows = defaultdict(list)
    for key in shared:
        before, after = first.problems[key], second.problems[key]
        if len(before.numbers) >= first.k and len(after.numbers) >= second.k:
            rows[level(before)].append({name: (level(after) == name, 1) for name in _LEVELS})
    return {name: estimate(rows[name]) for name in _LEVELS if rows[name]}


def _matched(first: ScoredRun, second: ScoredRun, shared: Sequence[Key]) -> list[MatchedTokens]:
    keys = [key for key in shared if all(len(run.problems[key].numbers) >= run.k for run in (first, second))]
    costs = [np.mean([run.problems[key].tokens for key in keys] or [0]) for run in (first, second)]
    matches = []
    for size in sizes(second.k) if all(costs) else ():
        if afford := min(first.k, int(size * costs[1] / costs[0] + 1e-9)):
            sides = ((first, afford), (second, size))
            columns = [
                np.array([(majority(n, run.problems[key].tally), 1) for key in keys], float)
                for run, n in sides
            ]
            votes = [
                Vote(n, float(n * cost), scores(["maj"], [resample(column)])["maj"])
                for (_, n), cost, column in zip(sides, costs, columns, strict=True)
            ]
            matches.append(
                MatchedTokens(
                    votes[0], votes[1], scores(["maj"], [resample(np.hstack(columns), paired=True)])["maj"]
                )
            )
    return matches
