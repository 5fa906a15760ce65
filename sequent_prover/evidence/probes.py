"""Extra solver calls that test a verdict. The model never sees them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from sequent_prover.evidence.checks import Check, Term, apply, children, conjuncts, peel
from sequent_runtime.solver.pool import SolverPool

BUDGET = 2_000_000
"""In Z3's steps, so that it does not depend on the machine or its load."""


@dataclass
class Prober:
    solver: SolverPool
    notes: list[str] = field(default_factory=list)
    """Doubts that are recorded, and do not cost a trace its tier."""
    _known: dict[str, str] = field(default_factory=dict)

    async def vacuity(self, check: Check, *, premises_hold: bool, may_stand_alone: bool) -> str | None:
        """Why an `unsat` shows nothing about the claim, or None if it does."""
        if not premises_hold and await self._refutes(check.definitions, check.premises):
            return "the premises contradict each other without the claim"
        if not may_stand_alone and await self._refutes(map(_undefined, check.definitions), check.claim):
            return "the claim is unsat by itself, with no premise or definition"
        if len(check.claim) == 1 and any(_opposite(check.claim[0], premise) for premise in check.premises):
            self.notes.append(f"call {check.call + 1}: the claim's own negation is a premise")
        return None

    async def opposed(self, first: Check, second: Check) -> bool:
        """Whether two checks test a claim each way."""
        if not first.claim or not second.claim:
            return False
        if len(first.claim) == len(second.claim) == 1 and _opposite(first.claim[0], second.claim[0]):
            return True
        definitions = dict.fromkeys((*first.definitions, *second.definitions))
        one, other = (apply("and", *conjuncts(check.claim)) for check in (first, second))
        return await self._status(definitions, [apply("=", one, other)]) == "unsat"

    async def core(self, check: Check) -> list[Term]:
        """Assertions that are unsat together. Empty if Z3 cannot say."""
        terms = conjuncts((*check.premises, *check.claim))
        named = [apply("!", term, (":named", f"|core {index}|")) for index, term in enumerate(terms)]
        script = (
            f"(set-option :produce-unsat-cores true) {_script(check.definitions, named)} (get-unsat-core)"
        )
        output = (await self.solver.solve(script, budget=BUDGET)).output
        return [terms[int(index)] for index in re.findall(r"\|core (\d+)\|", output)]

    async def forces(self, check: Check, values: Iterable[tuple[Term, Term]]) -> bool:
        """Whether the check's assertions allow these terms no other values."""
        other = apply("not", apply("and", *(apply("=", *pair) for pair in values)))
        return await self._status(check.definitions, [*check.premises, *check.claim, other]) == "unsat"

    async def _refutes(self, definitions: Iterable[Term], assertions: Iterable[Term]) -> bool:
        status = await self._status(definitions, assertions)
        if status in ("unknown", "timeout", "memory"):
            self.notes.append(f"a test for vacuity was left open ({status})")
        # A part that does not run by itself cannot be cleared.
        return status in ("unsat", "error")

    async def _status(self, definitions: Iterable[Term], assertions: Iterable[Term]) -> str:
        script = _script(definitions, assertions)
        if script not in self._known:
            self._known[script] = (await self.solver.solve(script, budget=BUDGET)).status
        return self._known[script]


def _script(definitions: Iterable[Term], assertions: Iterable[Term]) -> str:
    commands = [*definitions, *(apply("assert", term) for term in assertions), apply("check-sat")]
    return "\n".join(map(" ".join, commands))


def _opposite(first: Term, second: Term) -> bool:
    (sign, core), (other_sign, other_core) = peel(first), peel(second)
    return core == other_core and sign != other_sign


def _undefined(command: Term) -> Term:
    """A definition as a bare declaration, so that a claim which needs it no longer follows."""
    if command[1] == "define-const":
        return apply("declare-const", *children(command)[1:3])
    if command[1] in ("define-fun", "define-fun-rec"):
        _, name, parameters, sort, _ = children(command)
        sorts = ("(", *(token for parameter in children(parameters) for token in children(parameter)[1]), ")")
        return apply("declare-fun", name, sorts, sort)
    return command
