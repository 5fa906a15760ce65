"""Puts the three tests together: grounded, not vacuous, and fitting the answer."""

from collections.abc import Sequence

from sequent_prover.evidence import grounding
from sequent_prover.evidence.checks import MOST_CHECKS, Check, Term, find_checks
from sequent_prover.evidence.fit import Evidence, find_fit
from sequent_prover.evidence.probes import Prober
from sequent_prover.problems.problem import AnswerKind, Problem
from sequent_runtime.episode import SolverCall
from sequent_runtime.solver.pool import SolverPool


async def weigh_evidence(
    problem: Problem, calls: Sequence[SolverCall], solver: SolverPool
) -> tuple[Evidence | None, list[str]]:
    """What the calls show about a correct answer, with reasons that a person can read."""
    checks = [check for index, call in enumerate(calls) for check in find_checks(index, call)]
    checks = [check for check in checks if check.verdict != "unknown"][-MOST_CHECKS:]
    if not checks:
        return None, [
            "no solver call reached sat or unsat"
            if calls
            else "the answer was given before any solver result"
        ]
    prober, wanted = Prober(solver), grounding.entities(problem)
    faults: list[str] = []
    # The latest premises speak first, since a repair replaces what came before it.
    for group in reversed(_by_premises(checks)):
        premises_hold = any(check.verdict == "sat" for check in group)
        sound = []
        for check in group:
            fault = _grounding_fault(check, wanted)
            if not fault and check.verdict == "unsat":
                may_stand_alone = problem.kind is AnswerKind.NUMBER and not check.premises
                fault = await prober.vacuity(
                    check, premises_hold=premises_hold, may_stand_alone=may_stand_alone
                )
            if fault:
                faults.append(f"call {check.call + 1}: {fault}")
            else:
                sound.append(check)
        if not sound:
            continue
        if evidence := await find_fit(problem, sound, prober):
            where = ", ".join(str(call + 1) for call in evidence.calls)
            return evidence, [f"call {where}: {evidence.reason}", *dict.fromkeys(prober.notes)]
        faults.append(f"call {sound[-1].call + 1}: its verdicts do not show this answer")
    return None, list(dict.fromkeys(faults))


def _by_premises(checks: Sequence[Check]) -> list[list[Check]]:
    groups: dict[frozenset[Term], list[Check]] = {}
    for check in checks:
        key = frozenset(check.premises)
        groups[key] = [*groups.pop(key, []), check]
    return list(groups.values())


def _grounding_fault(check: Check, wanted: set[str]) -> str | None:
    if not check.claim and not check.queries:
        return "it asserts nothing"
    found, required = len(wanted & grounding.mentioned(check)), grounding.required(wanted)
    return (
        f"its assertions use {found} of the problem's words and numbers, and {required} are needed"
        if found < required
        else None
    )
