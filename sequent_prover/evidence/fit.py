"""Whether sound checks on one set of premises show the answer that was given."""

import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations
from typing import Literal

import msgspec

from sequent_prover.answers.grids import read_grid, squeeze
from sequent_prover.answers.labels import Label, read_label
from sequent_prover.answers.numbers import read_number, same_number
from sequent_prover.evidence.checks import Check, peel
from sequent_prover.evidence.grounding import stems
from sequent_prover.evidence.probes import Prober
from sequent_prover.problems.problem import LETTERS, AnswerKind, Problem

_MOST_WITNESSES_PAIRED = 6
_ASKS_POSSIBILITY = re.compile(r"\b(?:possible|consistent|satisfiable|can|could|is there|exists?)\b", re.I)
_NEGATION = re.compile(r"\b(?:not|no|never|cannot)\b|n['\N{RIGHT SINGLE QUOTATION MARK}]t\b", re.I)
_COMPOUND = re.compile(r"\b(?:if|or|and|nor|unless|all|every|some|false)\b", re.I)
_SMT_NUMBER = re.compile(
    r"(\( - )?(?:\( / (\( - )?([0-9.]+) (?:\) )?([0-9.]+)|(?<!\S)(-?[0-9.]+|#x\w+|#b[01]+)(?!\S))"
)


class Evidence(msgspec.Struct, frozen=True):
    kind: Literal["refutation", "witness", "witnesses", "options", "values", "verdict"]
    fit: Literal["agrees", "contradicts", "untold"]
    calls: list[int]
    """Indices into the episode's solver calls."""
    reason: str


async def find_fit(problem: Problem, checks: Sequence[Check], prober: Prober) -> Evidence | None:
    """For a correct answer, so the problem's own answer stands for it."""
    match problem.kind:
        case AnswerKind.LABEL:
            return await _label(problem, checks, prober)
        case AnswerKind.CHOICE:
            return _choice(problem, checks)
        case AnswerKind.NUMBER:
            return _number(problem, checks)
        case AnswerKind.GRID:
            return _grid(problem, checks)
        case AnswerKind.TEXT:
            return Evidence("verdict", "untold", [checks[-1].call], "a grounded check reached a verdict")


async def _label(problem: Problem, checks: Sequence[Check], prober: Prober) -> Evidence | None:
    label = read_label(problem.answer)
    refutations = [check for check in checks if check.verdict == "unsat"]
    witnesses = [check for check in checks if check.verdict == "sat"]
    conclusion = re.split(r"[.:\n]\s+", problem.question.strip())[-1]
    asks_possibility = conclusion.endswith("?") and _ASKS_POSSIBILITY.search(conclusion)
    if witnesses and (
        label in (Label.INVALID, Label.POSSIBLE)
        or (label is Label.TRUE and asks_possibility and not refutations)
    ):
        return Evidence("witness", "agrees", [witnesses[-1].call], "Z3 found a witness")
    both_ways = await _both_ways(witnesses, prober)
    if label in (Label.UNCERTAIN, Label.INVALID, Label.POSSIBLE):
        if both_ways:
            return Evidence("witnesses", "agrees", both_ways, "Z3 found a witness each way")
        if refutations:
            return Evidence(
                "refutation", "contradicts", [refutations[-1].call], "Z3 settled what the answer leaves open"
            )
        return None
    for check in reversed(refutations):
        proved = (
            _proves(check, conclusion)
            if label in (Label.TRUE, Label.FALSE) and not asks_possibility
            else None
        )
        if proved is not None:
            if proved == (label is Label.TRUE):
                return Evidence("refutation", "agrees", [check.call], "Z3 refuted the opposite of the answer")
            return Evidence("refutation", "contradicts", [check.call], "Z3 refuted the answer itself")
    if refutations and (not both_ways or refutations[-1].call >= both_ways[-1]):
        return Evidence("refutation", "untold", [refutations[-1].call], "Z3 refuted the claim under test")
    if both_ways:
        return Evidence("witnesses", "contradicts", both_ways, "Z3 found a witness each way")
    return await _computed(label, witnesses, prober)


async def _both_ways(witnesses: Sequence[Check], prober: Prober) -> list[int]:
    for first, second in combinations(witnesses[-_MOST_WITNESSES_PAIRED:], 2):
        if await prober.opposed(first, second):
            return sorted({first.call, second.call})
    return []


async def _computed(label: Label | None, witnesses: Sequence[Check], prober: Prober) -> Evidence | None:
    """A printed truth value, if the assertions force it. One that a model merely chose shows nothing."""
    for check in reversed(witnesses):
        printed = [token for token in check.values if token != ")"][-1:]
        if label and check.queries and printed == [label.value] and await prober.forces(check, label.value):
            return Evidence("values", "agrees", [check.call], "Z3 computed the answer")
    return None


def _proves(check: Check, conclusion: str) -> bool | None:
    """Whether a refutation makes a simple conclusion true or false. None where that cannot be told."""
    if len(check.claim) != 1 or _COMPOUND.search(conclusion):
        return None
    positive, core = peel(check.claim[0])
    words = " ".join(core)
    is_atom = core.count("(") <= 1 and re.match(r"(\( )?(?!(and|or|xor|ite|distinct) )\w", words)
    negated_name = _NEGATION.search(re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", words))
    if not is_atom or negated_name or not set() < stems(words) <= stems(conclusion):
        return None
    return positive == bool(len(_NEGATION.findall(conclusion)) % 2)


def _choice(problem: Problem, checks: Sequence[Check]) -> Evidence | None:
    answer, count = LETTERS.index(problem.answer), len(problem.options)
    tested = list({check.claim: check for check in checks}.values())
    calls, verdicts = sorted({check.call for check in tested}), [check.verdict for check in tested]
    odd = [index for index, verdict in enumerate(verdicts) if verdicts.count(verdict) == 1]
    if len(tested) == count:  # One check for each option, taken to be in their order.
        if answer in odd:
            return Evidence("options", "agrees", calls, "its verdict stands out among the options")
        if odd:
            return Evidence(
                "options", "contradicts", calls, f"the verdict of option {LETTERS[odd[0]]} stands out"
            )
        return None
    if len(tested) > 1 and odd:
        return Evidence("options", "untold", calls, "one verdict stands out among the claims tested")
    if verdicts == ["unsat"]:
        return Evidence("refutation", "untold", calls, "Z3 refuted the one claim tested")
    for check in reversed(checks):
        printed = stems(" ".join(check.values))
        if [index for index, option in enumerate(problem.options) if set() < stems(option) <= printed] == [
            answer
        ]:
            return Evidence("values", "agrees", [check.call], "the printed values pick it")
    return None


def _number(problem: Problem, checks: Sequence[Check]) -> Evidence | None:
    answer = read_number(problem.answer)
    assert answer is not None
    for check in reversed(checks):
        if any(same_number(answer, number) for number in _numbers(check.values)):
            return Evidence("values", "agrees", [check.call], "the printed values contain it")
        claim = [token for term in check.claim for token in term]
        if check.verdict == "unsat" and {"not", "distinct"} & set(claim) and answer in _numbers(claim):
            return Evidence("refutation", "agrees", [check.call], "Z3 refuted every other value")
    return None


def _numbers(tokens: Sequence[str]) -> list[Fraction]:
    numbers = []
    for minus, inner_minus, top, bottom, plain in _SMT_NUMBER.findall(
        " ".join(token for token in tokens if len(token) < 500)
    ):
        is_bits = re.fullmatch(r"#(x[0-9a-fA-F]+|b[01]+)", plain)
        number = Fraction(int("0" + plain[1:], 0)) if is_bits else read_number(plain or f"{top}/{bottom}")
        if number is not None:
            numbers.append(-number if bool(minus) != bool(inner_minus) else number)
    return numbers


def _grid(problem: Problem, checks: Sequence[Check]) -> Evidence | None:
    grid = read_grid(problem.answer) or {}
    cells = set(grid.values())
    for check in reversed(checks):
        names = {squeeze(token) for token in check.values if token not in "()"}
        shown = sum(any(_names(name, cell) for name in names) for cell in cells)
        # Scripts shorten long cells, and may number the cells instead of naming them.
        if shown >= len(cells) / 2 or (len(_numbers(check.values)) >= len(grid)):
            return Evidence("values", "untold", [check.call], "Z3 printed a value for the cells")
    if checks[-1].verdict == "unsat":
        return Evidence("refutation", "untold", [checks[-1].call], "Z3 refuted any other grid")
    return None


def _names(name: str, cell: str) -> bool:
    return cell in name or (len(name) >= 4 and name in cell)
