"""Reports as tables: those of the paper, for any runs."""

from collections.abc import Iterator, Mapping, Sequence

from sequent_prover.evaluation.evaluate import Breakdown, Comparison, Report
from sequent_prover.evaluation.intervals import Estimate, Scores
from sequent_prover.evaluation.metrics import COUNTS
from sequent_prover.tables import Table

_GROUPS = {
    "The agent": "soundness completeness recovery tool_efficiency turn_efficiency skeleton_variation",
    "Its scripts": "grounding grounding_no_comments triviality first_pass_validity verified_correct "
    "verified_correct_unsat paper_verified_correct paper_verified_correct_unsat turns_to_evidence",
    "Z3's outcomes": "z3_sat z3_unsat z3_unknown z3_timeout z3_memory z3_no_verdict z3_error z3_voided",
    "Structural uncertainty": "peer_divergence step_drift total_drift",
    "Cost of an attempt": "tokens context_tokens calls",
}


def cell(name: str, score: Estimate | None) -> str:
    if not score:
        return ""
    scale, unit = (1, "") if name in COUNTS else (100, "%")
    places = 1 if scale > 1 else 0 if abs(score.value) >= 100 else 2
    sign = "" if score.p is None else "+"
    value, low, high = (f"{scale * each:{sign},.{places}f}" for each in (score.value, score.low, score.high))
    test = "" if score.p is None else ", p < 0.001" if score.p < 0.001 else f", p = {score.p:.3f}"
    return f"{value}{unit} ({low} to {high}){test}"


def side_by_side(title: str, columns: Mapping[str, Scores], names: Sequence[str]) -> Table:
    rows = [
        [name, *(cell(name, scores.get(name)) for scores in columns.values())]
        for name in dict.fromkeys(names)
    ]
    return Table(title, ["", *columns], [row for row in rows if any(row[1:])])


def headline(scores: Scores) -> list[str]:
    """avg@k, and pass@k, pass^k and maj@k at the largest k."""
    return list({name.rstrip("0123456789"): name for name in scores if name[-1].isdecimal()}.values())


def accuracy_table(reports: Mapping[str, Report]) -> Table:
    names = [name for report in reports.values() for name in headline(report.overall)]
    judged = ["rules_only"] if any(report.judges for report in reports.values()) else []
    columns = {name: report.overall for name, report in reports.items()}
    return side_by_side("Accuracy, with 95% intervals", columns, [*names, "stability", *judged])


def tables(reports: Mapping[str, Report], comparisons: Mapping[str, Comparison]) -> list[Table]:
    """`comparisons` are with the first report, by the other's name."""
    overall = {name: report.overall for name, report in reports.items()}
    main = accuracy_table(reports)
    found = [main, _episodes(reports)]
    if any(len(report.benchmarks) > 1 for report in reports.values()):
        macro = {name: report.macro for name, report in reports.items()}
        found.append(
            side_by_side("Accuracy, as the mean of the benchmarks", macro, [row[0] for row in main.rows])
        )
        found += [_by(scope, reports) for scope in ("categories", "benchmarks")]
    curve = sorted(
        {name for each in overall.values() for name in each if name[:3] in ("pas", "maj")}, key=_by_size
    )
    found.append(side_by_side("Sampling", overall, curve))
    found += [side_by_side(title, overall, names.split()) for title, names in _GROUPS.items()]
    if comparisons:
        found += _compared(next(iter(reports)), comparisons)
    return [table for table in found if table.rows]


def figures(reports: Mapping[str, Report], comparisons: Mapping[str, Comparison]) -> Table:
    """Every figure, one to a row, as plain numbers."""
    first = next(iter(reports))
    runs: dict[str, Breakdown] = {
        **reports,
        **{f"{name} less {first}": each for name, each in comparisons.items()},
    }
    rows = [
        [
            run,
            scope,
            group,
            name,
            *(f"{x:.6g}" for x in (each.value, each.low, each.high)),
            str(each.problems),
            str(each.p or ""),
        ]
        for run, report in runs.items()
        for scope, groups in (
            ("overall", {"": report.overall}),
            ("macro", {"": report.macro}),
            ("category", report.categories),
            ("benchmark", report.benchmarks),
        )
        for group, scores in groups.items()
        for name, each in scores.items()
    ]
    return Table(
        "Figures", ["run", "scope", "group", "metric", "value", "low", "high", "problems", "p"], rows
    )


def _by_size(name: str) -> tuple[str, int]:
    kind = name.rstrip("0123456789")
    return kind, int(name.removeprefix(kind))


def _episodes(reports: Mapping[str, Report]) -> Table:
    columns = [
        {"problems": each.problems, "episodes": each.episodes, "missing": each.missing, **each.tiers}
        | {f"stop: {stop}": count for stop, count in sorted(each.stops.items())}
        | {f"judged by {judge}": count for judge, count in each.judges.items()}
        for each in reports.values()
    ]
    names = dict.fromkeys(name for column in columns for name in column)
    return Table(
        "Episodes",
        ["", *reports],
        [[name, *(f"{each.get(name, 0):,}" for each in columns)] for name in names],
    )


def _by(scope: str, reports: Mapping[str, Breakdown], title: str = "By") -> Table:
    rows = []
    for group in sorted({group for report in reports.values() for group in getattr(report, scope)}):
        columns = {name: getattr(report, scope).get(group, {}) for name, report in reports.items()}
        names = [
            name for each in columns.values() for name in headline(each) if name[:4] == "avg@" or "^" in name
        ]
        rows += [[f"{group}: {name}", *cells] for name, *cells in side_by_side("", columns, names).rows]
    return Table(f"{title} {'category' if scope == 'categories' else 'benchmark'}", ["", *reports], rows)


def _compared(first: str, comparisons: Mapping[str, Comparison]) -> Iterator[Table]:
    overall = {name: each.overall for name, each in comparisons.items()}
    names = [name for each in overall.values() for name in headline(each)]
    yield side_by_side(
        f"Less {first}, on shared problems",
        overall,
        [*names, "stability", "verified_correct", "tokens", "calls"],
    )
    if any(len(each.benchmarks) > 1 for each in comparisons.values()):
        yield _by("benchmarks", comparisons, f"Less {first}, by")
    rows = [
        [name, level, str(shares["all"].problems), *(cell("", share) for share in shares.values())]
        for name, each in comparisons.items()
        for level, shares in each.transitions.items()
    ]
    yield Table(
        "Consistency transitions",
        ["", f"right in {first}", "problems", "now none", "now some", "now all"],
        rows,
    )
    rows = [
        [
            name,
            *(
                f"maj@{vote.samples}, {vote.tokens:,.0f} tokens: {vote.score.value:.1%}"
                for vote in (match.first, match.other)
            ),
            cell("", match.difference),
        ]
        for name, each in comparisons.items()
        for match in each.matched_tokens
    ]
    yield Table("Self-consistency at matched tokens", ["", first, "itself", "difference"], rows)
