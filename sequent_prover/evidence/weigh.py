"""Our rule: a check must be grounded, not vacuous, and fit the answer."""

from collections.abc import Sequence

from sequent_prover.evidence.checks import MOST_CHECKS, Check, Term, find_checks
from sequent_prover.evidence.grounding import entities, grounding_fault, mentioned
from sequent_prover.evidence.labels import fit_label, says_inconsistent
from sequent_prover.evidence.options import fit_option
from sequent_prover.evidence.probes import Prober
from sequent_prover.evidence.record import Evidence
from sequent_prover.evidence.values import fit_grid, fit_number, fit_roles
from sequent_prover.problems.problem import AnswerKind, Problem
from sequent_runtime.episode import SolverCall
from sequent_runtime.solver.pool import SolverPool


async def weigh_evidence(
    problem: Problem, calls: Sequence[SolverCall], solver: SolverPool
) -> tuple[Evidence | None, list[str]]:
    """What the calls show about the problem's answer, with reasons that a person can read."""
    checks = [check for index, call in enumerate(calls) for check in find_checks(index, call)]
    checks = [check for check in checks if check.verdict != "unknown"][-MOST_CHECKS:]
    if not checks:
        return None, [
            "no solver call reached sat or unsat"
            if calls
            else "the answer was given before any solver result"
        ]
    prober, wanted = Prober(solver), entities(problem)
    faults: list[str] = []
    found = None
    # The latest premises speak first, since a repair replaces what came before it.
    for group in reversed(_by_premises(checks)):
        premises_hold = any(check.verdict == "sat" for check in group)
        sound = []
        for check in group:
            fault = grounding_fault(check, wanted)
            if not fault and check.verdict == "unsat":
                fault = await _vacuity(problem, check, wanted, prober, premises_hold=premises_hold)
            if fault:
                faults.append(f"call {check.call + 1}: {fault}")
            else:
                sound.append(check)
        if sound and (found := await _fit(problem, sound, prober)):
            where = ", ".join(str(call + 1) for call in found.calls)
            faults = [f"call {where}: {found.reason}"]
            break
        if sound:
            faults.append(f"call {sound[-1].call + 1}: its verdicts do not show this answer")
    return found, list(dict.fromkeys(faults + prober.notes))


def _by_premises(checks: Sequence[Check]) -> list[list[Check]]:
    """Oldest first. A check of the premises alone tests no claim, so it comes before them all."""
    groups: dict[frozenset[Term], list[Check]] = {}
    for check in checks:
        key = frozenset(check.premises)
        groups[key] = [*groups.pop(key, []), check]
    return sorted(
        groups.values(),
        key=lambda group: any(frozenset(check.premises + check.claim) not in groups for check in group),
    )


async def _vacuity(
    problem: Problem, check: Check, wanted: set[str], prober: Prober, *, premises_hold: bool
) -> str | None:
    if says_inconsistent(problem):
        core = await prober.core(check)
        grounded = len(core) > 1 and len(wanted & mentioned(check, core)) > min(1, len(wanted) - 1)
        return None if grounded else "what conflicts is not several of the problem's statements"
    # An expression to evaluate has no premises.
    bare = not check.premises and (problem.kind is AnswerKind.NUMBER or not any(map(str.isalpha, wanted)))
    fault = await prober.vacuity(check, premises_hold=premises_hold, may_stand_alone=bare or not wanted)
    if fault and (split := check.split()) is not check:
        return await prober.vacuity(split, premises_hold=False, may_stand_alone=False)
    return fault


async def _fit(problem: Problem, checks: Sequence[Check], prober: Prober) -> Evidence | None:
    match problem.kind:
        case AnswerKind.LABEL:
            return await fit_label(problem, checks, prober)
        case AnswerKind.CHOICE:
            return await fit_option(problem, checks, prober)
        case AnswerKind.NUMBER:
            return await fit_number(problem, checks, prober)
        case AnswerKind.GRID:
            return fit_grid(problem, checks)
        case AnswerKind.ROLES:
            return fit_roles(problem, checks)
    return Evidence("verdict", "untold", [checks[-1].call], "a grounded check reached a verdict")
