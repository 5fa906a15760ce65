"""The paper's rule: a real verdict, from a script that is not trivial and has a quarter of the entities.

It needs no solver, so evaluation applies it to every run. The list of entities and of trivial forms is ours.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from sequent_prover.evidence.grounding import content_words
from sequent_runtime.episode import SolverCall
from sequent_runtime.solver.reader import uncommented
from sequent_runtime.solver.result import SolveResult, Status

GROUNDED = 0.25

_ASSERTION = re.compile(r"\(\s*assert\b")
_STUB = re.compile(
    r"\(\s*assert\s+(?:true|false|\(\s*not\s+(?:true|false)\s*\)|\(\s*=\s+([^\s()]+)\s+\1\s*\))\s*\)"
)


@lru_cache(4096)
def paper_entities(text: str) -> tuple[str, ...]:
    return tuple(word for word in content_words(text) if len(word) > 2 or word[0].isdecimal())


def occurring(script: str, entities: Sequence[str]) -> list[str]:
    """The entities that occur anywhere in the text, even inside a longer word."""
    distinct = " ".join(
        set(script.lower().replace("(", " ").replace(")", " ").split())
    )  # Far less to search.
    return list(filter(distinct.__contains__, entities))


def grounding(found: Sequence[str], entities: Sequence[str]) -> float:
    return len(found) / len(entities) if entities else 1.0


def is_trivial(code: str) -> bool:
    """For a script without comments: it asserts nothing, or only `true`, `false` and `x = x`."""
    return not any(not _STUB.match(code, found.start()) for found in _ASSERTION.finditer(code))


def paper_status(result: SolveResult) -> Status:
    """Any error makes `z3` exit with a failure, even `(get-model)` after `unsat`."""
    failed = result.status not in ("timeout", "memory") and any(
        item.kind == "error" for item in result.printed
    )
    return "error" if failed else result.status


def paper_fault(call: SolverCall, share: float) -> str | None:
    if (status := paper_status(call.result)) not in ("sat", "unsat"):
        return f"its outcome is {status}"
    if is_trivial(uncommented(call.script)):
        return "its script is trivial"
    return f"its script has {share:.0%} of the problem's entities" if share < GROUNDED else None


def passes_paper(statement: str, calls: Sequence[SolverCall]) -> tuple[bool, list[str]]:
    faults, entities = [], paper_entities(statement)
    for number, call in enumerate(calls, 1):
        if not (fault := paper_fault(call, grounding(occurring(call.script, entities), entities))):
            return True, [f"call {number}: a verdict on a grounded script that is not trivial"]
        faults.append(f"call {number}: {fault}")
    return False, faults or ["there was no solver call"]
