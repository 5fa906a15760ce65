"""Boils each episode down to the numbers that the metrics need. A large run is read by several processes."""

import multiprocessing
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby, pairwise, repeat
from math import log2
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, get_args

from sequent_prover.answers.rules import reading
from sequent_prover.evidence.grounding import statement
from sequent_prover.evidence.paper import (
    GROUNDED,
    grounding,
    is_trivial,
    occurring,
    paper_entities,
    paper_status,
)
from sequent_prover.evidence.record import Evidence
from sequent_prover.problems.problem import AnswerKind, Problem
from sequent_prover.trajectory import Outcome, Tier
from sequent_prover.verifier.settings import Judgement
from sequent_runtime.episode import SolverCall, Stop, Turn
from sequent_runtime.journal import scan_journal
from sequent_runtime.sandbox.capacity import usable_cores
from sequent_runtime.solver.reader import heads, uncommented
from sequent_runtime.solver.result import Status

Ratio = tuple[float, float]
"""A part of a numerator and of a denominator. With a denominator of 0, the metric does not apply."""

_COMMANDS = frozenset(
    """set-logic set-option declare-sort declare-datatype declare-datatypes declare-const declare-fun
    define-fun define-const assert push pop check-sat check-sat-assuming get-model get-value eval
    minimize maximize""".split()
)
_OPERATORS = (
    "and or not => xor ite = distinct forall exists let ! < <= > >= + - * / div mod select store _".split()
)
_PRODUCTIONS = (*sorted(_COMMANDS), *_OPERATORS)
_PART_BYTES = 2**25
_MOST_READERS = 8


class _Episode(Outcome, kw_only=True):
    answer: str | None = None
    evidence: Evidence | None = None
    judgement: Judgement | None = None
    problem: Problem | None = None
    turns: list[Turn] = []  # noqa: RUF012
    solver_calls: list[SolverCall] = []  # noqa: RUF012


class Facts(NamedTuple):
    outcome: Outcome
    category: str
    vote: str | None
    """A wrong answer, spelled so that plainly equal ones are the same. None for a right one, or for none."""
    is_formula: bool
    judge: str
    ratios: "array[float]"
    """The numerators and denominators of `EPISODE_METRICS`, in turn."""
    skeleton: str
    productions: "array[float]"
    """Of its last script. Empty without one."""


def read_facts(files: Sequence[Path]) -> Iterator[Facts]:
    parts = [(file, start) for file in files for start in range(0, file.stat().st_size, _PART_BYTES)]
    if len(parts) <= 2 * len(files):
        yield from (facts for part in parts for facts in _read_part(part))
        return
    # Forked, so that a script which calls this needs no guard around its main code.
    with ProcessPoolExecutor(
        min(usable_cores(), _MOST_READERS), multiprocessing.get_context("fork")
    ) as readers:
        yield from (facts for part in readers.map(_read_part, parts) for facts in part)


def _read_part(part: tuple[Path, int]) -> list[Facts]:
    file, start = part
    return [
        _facts(episode) for _, episode in scan_journal(file, _Episode, start=start, end=start + _PART_BYTES)
    ]


def _facts(episode: _Episode) -> Facts:
    problem, judgement = episode.problem, episode.judgement
    codes = [uncommented(call.script) for call in episode.solver_calls]
    used = list(map(heads, codes))
    shapes = list(map(_productions, used))
    vote = episode.answer
    if (
        problem
        and vote
        and (read := reading(problem, vote)) is not None
        and problem.kind is not AnswerKind.MATH
    ):
        vote = str(sorted(read) if isinstance(read, frozenset) else read)
    return Facts(
        outcome=Outcome(**{name: getattr(episode, name) for name in Outcome.__struct_fields__}),
        category=problem.category if problem else "",
        vote=None if episode.correct else vote,
        is_formula=bool(problem and problem.kind in (AnswerKind.MATH, AnswerKind.NUMBER)),
        judge=f"{judgement.judge}, prompt {judgement.prompt}" if judgement else "",
        ratios=array("d", (part for ratio in _ratios(episode, codes, shapes).values() for part in ratio)),
        skeleton=" ".join(name for name, _ in groupby(filter(_COMMANDS.__contains__, used[-1])))
        if used
        else "",
        productions=array("f", shapes[-1] if shapes else ()),
    )


def _ratios(episode: _Episode, codes: Sequence[str], shapes: Sequence[Sequence[float]]) -> dict[str, Ratio]:
    def among(applies: object, value: float) -> Ratio:
        return (value, 1) if applies else (0, 0)

    calls, correct, finished = episode.solver_calls, episode.correct, episode.stop is Stop.FINISHED
    entities = paper_entities(statement(episode.problem)) if episode.problem and calls else ()
    found = [occurring(call.script, entities) for call in calls]
    shares = [grounding(each, entities) for each in found]
    bare = [grounding(occurring(code, each), entities) for code, each in zip(codes, found, strict=True)]
    trivial, statuses = list(map(is_trivial, codes)), [paper_status(call.result) for call in calls]
    passing = [
        (call.turn + 1, status)
        for call, status, share, hollow in zip(calls, statuses, shares, trivial, strict=True)
        if correct and status in ("sat", "unsat") and share >= GROUNDED and not hollow
    ]
    evidence = episode.evidence if episode.evidence and episode.evidence.supports else None
    refuted = evidence and evidence.kind not in ("witness", "witnesses", "values")
    refuted = (
        evidence and refuted and any("unsat" in calls[index].result.verdicts for index in evidence.calls)
    )
    usage = episode.turns[-1].usage if episode.turns else None
    return {
        "rules_only": (correct and not episode.judgement, 1),
        "soundness": among(finished, correct),
        "completeness": among(correct, finished),
        "recovery": among(calls and calls[0].result.status in ("error", "timeout", "memory"), correct),
        "tool_efficiency": among(correct, len(calls)),
        "turn_efficiency": among(correct and usage, len(episode.turns)),
        "grounding": among(calls, max(shares, default=0)),
        "grounding_no_comments": among(calls, max(bare, default=0)),
        "triviality": (bool(calls) and all(trivial), 1),
        "first_pass_validity": among(calls, bool(calls) and calls[0].result.status != "error"),
        "verified_correct": (bool(evidence), 1),
        "verified_correct_unsat": (bool(refuted), 1),
        "paper_verified_correct": (bool(passing), 1),
        "paper_verified_correct_unsat": (any(status == "unsat" for _, status in passing), 1),
        "turns_to_evidence": among(passing, passing[0][0] if passing else 0),
        **{f"z3_{status}": (statuses.count(status), len(calls)) for status in get_args(Status)},
        "z3_voided": (sum(call.result.status == "error" for call in calls), len(calls)),
        "step_drift": among(shapes[1:], fmean([divergence(*pair) for pair in pairwise(shapes)] or [0])),
        "total_drift": among(shapes[1:], divergence(shapes[0], shapes[-1]) if shapes[1:] else 0),
        "tokens": (episode.completion_tokens, 1),
        "context_tokens": among(usage, usage.prompt_tokens + usage.completion_tokens if usage else 0),
        "calls": (len(calls), 1),
    }


def _productions(used: Sequence[str]) -> list[float]:
    """The share of each command and operator. All of the script's own functions count as one more."""
    counts, total = Counter(used), max(len(used), 1)
    known = [count / total for count in map(counts.get, _PRODUCTIONS, repeat(0))]
    return [*known, max(0, 1 - sum(known))]


def divergence(first: Sequence[float], second: Sequence[float]) -> float:
    """Jensen and Shannon's, in bits: 0 for equal shares and 1 for disjoint ones."""
    return sum(
        ((p and p * log2(2 * p / (p + q))) + (q and q * log2(2 * q / (p + q)))) / 2
        for p, q in zip(first, second, strict=True)
        if p != q
    )


EPISODE_METRICS = tuple(
    _ratios(
        _Episode(
            problem_id="", benchmark="", sample=0, correct=False, stop=Stop.FINISHED, tier=Tier.REJECTED
        ),
        [],
        [],
    )
)
