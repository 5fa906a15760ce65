"""Scores a stored run, alone or against another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from sequent_prover.metrics import Estimate, Tally, estimate, metrics_for
from sequent_prover.runs import StoredRun
from sequent_prover.trajectory import Outcome, Tier
from sequent_runtime.errors import UserError
from sequent_runtime.journal import read_journal

Scores = dict[str, Estimate]


class Report(msgspec.Struct, omit_defaults=True):
    overall: Scores
    benchmarks: dict[str, Scores]
    k: int
    problems: int
    episodes: int
    missing: int
    """Episodes that the run should have and does not. They are never counted as wrong."""
    tiers: dict[str, int]
    stops: dict[str, int]
    other: "Report | None" = None
    difference: Scores | None = None
    """The other run's scores less this one's, on the problems that they share."""


@dataclass
class _Run:
    tallies: dict[tuple[str, str], Tally]
    report: Report


def evaluate(run: StoredRun, other: StoredRun | None = None, *, first_samples: bool = False) -> Report:
    first = _read(run, first_samples)
    if other:
        second = _read(other, first_samples)
        shared = [
            (tally, second.tallies[key]) for key, tally in first.tallies.items() if key in second.tallies
        ]
        if not shared:
            raise UserError(f"{run.name} and {other.name} have no problem in common")
        first.report.other = second.report
        first.report.difference = _differences(shared, min(first.report.k, second.report.k))
    return first.report


def _unbiased(run: StoredRun, first_samples: bool) -> Iterator[Outcome]:
    refusal = UserError(
        f"{run.name} sampled each problem until it was gold, which would bias every score. "
        "Evaluate a run made with -k, or pass --first-samples to score only the samples that all problems got"
    )
    if run.settings and run.settings.get("goal") and not first_samples:
        raise refusal
    for file in run.files:
        for outcome in read_journal(file, Outcome):
            if not outcome.adaptive:
                yield outcome
            elif not first_samples:
                raise refusal


def _read(run: StoredRun, first_samples: bool) -> _Run:
    samples: defaultdict[tuple[str, str], dict[int, bool]] = defaultdict(dict)
    tiers, stops = Counter(dict.fromkeys(map(str, Tier), 0)), Counter[str]()
    for outcome in _unbiased(run, first_samples):
        if outcome.sample in samples[outcome.problem_key]:
            raise UserError(
                f"{run.name}: sample {outcome.sample} of problem {outcome.problem_id!r} appears twice"
            )
        samples[outcome.problem_key][outcome.sample] = outcome.correct
        tiers[outcome.tier] += 1
        stops[outcome.stop] += 1
    if not samples:
        raise UserError(f"{run.name} has no episodes")
    tallies = {key: Tally(len(results), sum(results.values())) for key, results in samples.items()}
    k, problems = max(tally.samples for tally in tallies.values()), len(tallies)
    if run.settings:
        k, problems = run.settings["k"], run.settings["problems"]["count"]
    by_benchmark: defaultdict[str, list[Tally]] = defaultdict(list)
    for (benchmark, _), tally in sorted(tallies.items()):
        by_benchmark[benchmark].append(tally)
    report = Report(
        overall=_scores(tallies.values(), k),
        benchmarks={name: _scores(group, k) for name, group in by_benchmark.items()},
        k=k,
        problems=len(tallies),
        episodes=tiers.total(),
        missing=max(0, k * problems - tiers.total()),
        tiers=dict(tiers),
        stops=dict(stops),
    )
    return _Run(tallies, report)


def _scores(tallies: Iterable[Tally], k: int) -> Scores:
    ordered = sorted(tallies)
    scores = {
        name: [score for score in map(metric, ordered) if score is not None]
        for name, metric in metrics_for(k).items()
    }
    return {name: estimate(values) for name, values in scores.items() if values}


def _differences(pairs: list[tuple[Tally, Tally]], k: int) -> Scores:
    differences = {}
    for name, metric in metrics_for(k).items():
        scored = ((metric(before), metric(after)) for before, after in sorted(pairs))
        if gains := [after - before for before, after in scored if before is not None and after is not None]:
            differences[name] = estimate(gains, floor=-1)
    return differences
