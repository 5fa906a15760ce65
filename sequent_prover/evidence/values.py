"""What shows a number, or a value for every cell of a grid."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from sequent_prover.answers.grids import read_grid, squeeze
from sequent_prover.answers.lists import read_roles
from sequent_prover.answers.numbers import compare_rounded, read_number, read_written
from sequent_prover.evidence.checks import Check, Term, children, conjuncts, peel
from sequent_prover.evidence.grounding import entities, mentioned, required, stems
from sequent_prover.evidence.probes import Prober
from sequent_prover.evidence.record import Evidence
from sequent_prover.problems.problem import Problem

_LONGEST_VALUE = 12
_TRUTHS = {"true": "knight", "false": "knave", "knight": "knight", "knave": "knave"}


def read_value(term: Term) -> Fraction | None:
    """A number as Z3 prints it, such as (- (/ 1.0 2.0)) or #x1f."""
    if len(term) > _LONGEST_VALUE or any(len(token) > 500 for token in term):
        return None
    if len(term) == 1:
        if re.fullmatch(r"#(x[0-9a-fA-F]+|b[01]+)", term[0]):
            return Fraction(int("0" + term[0][1:], 0))
        return read_number(term[0].removesuffix("?")) if term[0].lstrip("-")[:1].isdecimal() else None
    operator, *parts = children(term) or [()]
    if operator == ("_",) and re.fullmatch(r"bv[0-9]+", term[2]):
        return Fraction(term[2][2:])
    match operator, list(map(read_value, parts)):
        case ("-",), [Fraction() as value]:
            return -value
        case ("/",), [Fraction() as top, Fraction() as bottom] if bottom:
            return top / bottom
    return None


async def fit_number(problem: Problem, checks: Sequence[Check], prober: Prober) -> Evidence | None:
    answer = read_written(problem.answer)
    assert answer

    def is_answer(term: Term) -> bool:
        value = read_value(term)
        return value is not None and (value == answer[0] or bool(compare_rounded(answer, (value, None))))

    stated = stems(str(abs(answer[0]))) <= entities(problem)
    for check in reversed(checks):
        if check.verdict == "sat":
            shown = [pair for pair in check.values if is_answer(pair[1]) and read_value(pair[0]) is None]
            evidence = Evidence("values", "agrees", [check.call], "the printed values contain it")
        else:
            shown = [pair for pair in _denied(check) if is_answer(pair[1]) and read_value(pair[0]) is None]
            evidence = Evidence("refutation", "agrees", [check.call], "Z3 refuted every other value")
            check = replace(check, claim=())
        # An answer that was typed in shows nothing, unless the other assertions lead to it too.
        terms = conjuncts((*check.premises, *check.claim))
        typed = [term for term in terms if (pair := _equation(term)) and is_answer(pair[1]) and not stated]
        worked = [pair for pair in shown if stated or not is_answer(check.unfold(pair[0]))]
        rest = replace(check, premises=tuple(term for term in terms if term not in typed), claim=())
        if worked and (not typed or await prober.forces(rest, worked[-1:])):
            return evidence
        if shown:
            prober.notes.append(f"call {check.call + 1}: the answer is asserted, and not derived")
    return None


def _equation(term: Term, operators: tuple[str, ...] = ("=",)) -> tuple[Term, Term] | None:
    """Its two sides, with a number last."""
    parts = children(term) if term[1:2] and term[1] in operators else []
    if len(parts) != 3:
        return None
    return (parts[2], parts[1]) if read_value(parts[1]) is not None else (parts[1], parts[2])


def _denied(check: Check) -> list[tuple[Term, Term]]:
    """The equations that the claim denies."""
    pairs = []
    for claim in check.claim:
        positive, core = peel(claim)
        inner_sign, core = peel(check.unfold(core))
        if positive != inner_sign:
            pairs += [_equation(term) for term in conjuncts([core])]
        else:
            sides = children(core)[1:] if core[1:2] == ("or",) else []
            pairs += [_equation(core, ("distinct",)), *(_equation(side, ("<", ">")) for side in sides)]
    return [pair for pair in pairs if pair]


def fit_grid(problem: Problem, checks: Sequence[Check]) -> Evidence | None:
    grid = read_grid(problem.answer) or {}
    houses: dict[str, set[int]] = {}
    for (house, _), cell in grid.items():
        houses.setdefault(cell, set()).add(house)
    for check in reversed(checks):
        # Either each cell has a house's number, or each house has a cell.
        placed = [
            (houses[found], int(number[0]))
            for term, value in check.values
            for named, numbered in ((term, value), (value, term))
            if len(value) == 1
            and len(number := re.findall(r"[0-9]+", "".join(numbered))) == 1
            and (found := _cell(named, list(houses)))
        ]
        if 2 * len(placed) >= len(grid):
            right = max(sum(number + start in wanted for wanted, number in placed) for start in (0, 1))
            return _assignment(problem, check, agrees=right >= 0.9 * len(placed))
        # Scripts may shorten the cells, number them, or print them as functions.
        names = {squeeze(token) for pair in check.values for term in pair for token in term}
        shown = sum(
            any(cell in name or (len(name) >= 4 and name in cell) for name in names) for cell in houses
        )
        if check.values and (2 * shown >= len(houses) or len(check.values) >= len(grid)):
            return _assignment(problem, check, agrees=None)
    return _no_other(checks, len(grid))


def fit_roles(problem: Problem, checks: Sequence[Check]) -> Evidence | None:
    roles = read_roles(problem.answer) or {}
    for check in reversed(checks):
        agreeing = [
            (_TRUTHS[value[0].lower()] == roles[name]) != ("knave" in "".join(term).lower())
            for term, value in check.values
            if value[0].lower() in _TRUTHS and (name := _cell(term, list(roles)))
        ]
        if len(agreeing) >= len(roles):
            return _assignment(problem, check, agrees=all(agreeing))
        if len(check.values) >= len(roles):
            return _assignment(problem, check, agrees=None)
    return _no_other(checks, len(roles))


def _cell(term: Term, cells: Sequence[str]) -> str | None:
    """The longest cell that a term names as whole words, such as `stirfry` in `food_stirFry`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", " ".join(term))[:_LONGEST_VALUE]
    runs = {"".join(words[start:end]).lower() for end in range(len(words) + 1) for start in range(end)}
    return max((cell for cell in cells if cell in runs and not cell.isdecimal()), key=len, default=None)


def _assignment(problem: Problem, check: Check, *, agrees: bool | None) -> Evidence | None:
    if agrees is False:
        return Evidence("values", "contradicts", [check.call], "Z3 printed other values")
    given = {*check.values, *((term, ("true",)) for term, _ in check.values)}
    terms = conjuncts((*check.premises, *check.claim))
    clues = tuple(term for term in terms if (_equation(term) or (peel(term)[1], ("true",))) not in given)
    typed_in = len(terms) - len(clues) >= len(check.values)
    constraints = tuple(term for term in clues if term[1:2] != ("distinct",))
    wanted = entities(problem)
    if typed_in and len(wanted & mentioned(check, constraints)) < required(wanted):
        return None
    return Evidence("values", "agrees" if agrees else "untold", [check.call], "Z3 printed the values")


def _no_other(checks: Sequence[Check], cells: int) -> Evidence | None:
    for check in reversed(checks):
        used = {token for term in check.claim for token in check.unfold(peel(term)[1])}
        if check.verdict == "unsat" and 2 * len(used) >= cells and {"and", "or"} & used:
            return Evidence("refutation", "untold", [check.call], "Z3 refuted any other values")
    return None
