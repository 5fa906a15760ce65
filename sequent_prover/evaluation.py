"""Scores a stored run, alone or against another."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sequent_prover.folders import read_manifest
from sequent_prover.metrics import Estimate, Tally, estimate, metrics_for
from sequent_prover.trajectory import RUN_MANIFEST, Outcome, Tier, trajectories_file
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


def evaluate(run: Path, other: Path | None = None) -> Report:
    first = _read(run)
    if other:
        second = _read(other)
        shared = [
            (tally, second.tallies[key]) for key, tally in first.tallies.items() if key in second.tallies
        ]
        if not shared:
            raise UserError(f"{run} and {other} have no problem in common")
        first.report.other = second.report
        first.report.difference = _differences(shared, min(first.report.k, second.report.k))
    return first.report


def _read(run: Path) -> _Run:
    path = trajectories_file(run)
    samples: defaultdict[tuple[str, str], dict[int, bool]] = defaultdict(dict)
    tiers, stops = Counter(dict.fromkeys(map(str, Tier), 0)), Counter[str]()
    for outcome in read_journal(path, Outcome):
        if outcome.sample in samples[outcome.problem_key]:
            raise UserError(
                f"{path}: sample {outcome.sample} of problem {outcome.problem_id!r} appears twice"
            )
        samples[outcome.problem_key][outcome.sample] = outcome.correct
        tiers[outcome.tier] += 1
        stops[outcome.stop] += 1
    if not samples:
        raise UserError(f"{path} has no episodes")
    tallies = {key: Tally(len(results), sum(results.values())) for key, results in samples.items()}
    k, problems = max(tally.samples for tally in tallies.values()), len(tallies)
    if manifest := read_manifest(path.with_name(RUN_MANIFEST)):
        k, problems = manifest.settings["k"], manifest.settings["problems"]["count"]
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
