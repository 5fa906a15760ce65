"""Our rule for evidence and the paper's, on scripts whose answers are all taken to be right."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from string import Template
from typing import NamedTuple

from sequent_bench.results import Table
from sequent_prover.answers.rules import kind_of
from sequent_prover.evidence.grounding import statement
from sequent_prover.evidence.paper import passes_paper
from sequent_prover.evidence.record import general_reason
from sequent_prover.evidence.weigh import weigh_evidence
from sequent_prover.files import read_rows, read_text, read_toml
from sequent_prover.problems.problem import AnswerKind, Problem
from sequent_runtime.episode import SolverCall
from sequent_runtime.solver.pool import SolverPool


class Case(NamedTuple):
    group: str
    name: str
    problem: Problem
    scripts: list[str]


def read_cases(path: Path) -> Iterator[Case]:
    """A labelled set in TOML, or JSONL of `question`, `gold` and `script`, grouped by `benchmark`."""
    if path.suffix != ".toml":
        for row in read_rows(path, ["question", "gold", "script"]):
            if row.has("gold"):
                problem = Problem(
                    question=row.text("question"), answer=row.text("gold"), kind=kind_of(row.text("gold"))
                )
                yield Case(row.get("benchmark") or path.name, row.place, problem, [row.text("script")])
        return
    for entry in read_toml(read_text(path), path)["problem"]:
        options = tuple(entry.get("options", ()))
        kind = AnswerKind(entry.get("kind") or ("choice" if options else kind_of(entry["answer"])))
        closed = entry.get("closed_world", False)
        problem = Problem(
            question=entry["question"],
            options=options,
            answer=entry["answer"],
            kind=kind,
            closed_world=closed,
        )
        pieces: dict[str, str] = {}
        for name, piece in entry.get("pieces", {}).items():
            pieces[name] = Template(piece).substitute(pieces)
        for group in ("honest", "hollow"):
            for name, text in entry[group].items():
                scripts = filter(None, Template(text).substitute(pieces).split(" ||| "))
                yield Case(group, f"{entry['answer'][:9]}, {name}", problem, list(map(_with_scopes, scripts)))


def _with_scopes(script: str) -> str:
    premises, *claims = re.split(" each | ;; ", script)
    return premises + "".join(f"\n(push) (assert {claim}) (check-sat) (pop)" for claim in claims)


async def weigh_case(case: Case, solver: SolverPool) -> tuple[bool, bool, list[str]]:
    """Whether it is gold by our rule and by the paper's, and our reasons."""
    calls = [
        SolverCall(turn, script, await solver.solve(script), 0) for turn, script in enumerate(case.scripts)
    ]
    evidence, reasons = await weigh_evidence(case.problem, calls, solver)
    return bool(evidence and evidence.supports), passes_paper(statement(case.problem), calls)[0], reasons


async def measure(paths: Sequence[Path]) -> AsyncIterator[Table]:
    async with SolverPool(timeout=2) as solver:
        for path in paths:
            groups: dict[str, Counter[str]] = {}
            silver: Counter[str] = Counter()
            for case in read_cases(path):
                ours, paper, reasons = await weigh_case(case, solver)
                counts = {"scripts": 1, "gold by ours": int(ours), "gold by the paper's": int(paper)}
                groups.setdefault(case.group, Counter()).update(counts)
                silver.update([] if ours else [general_reason(reasons[0])])
            yield Table(path.name, {name: dict(counts) for name, counts in groups.items()})
            yield Table(
                f"{path.name}: why not, by ours",
                {reason: {"scripts": count} for reason, count in silver.most_common()},
            )
