"""Compares two formulas by their shape: tuples, sets, ratios, equations and named values."""
# ruff: noqa: RUF001

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

from mpmath import mp

from sequent_prover.answers.math.grammar import Node, Unreadable, number, parse
from sequent_prover.answers.math.notation import normalise
from sequent_prover.answers.math.regions import FLIPPED, is_name
from sequent_prover.answers.math.values import Point, compare_values, samples
from sequent_prover.answers.verdict import Verdict, all_of, any_of, different, equivalent, undecided

Part = TypeVar("Part")

_TINY = 1e-40


@dataclass
class Question:
    text: str

    @cached_property
    def variables(self) -> set[str]:
        """The letters that it uses as symbols."""
        text = re.sub(
            r"\\[a-z]+|[A-Za-z]{3,}|\b(?:[io][fnrst]|[a][nst]|[bmw][ey]|[tsdn]o)\b", " ", self.plain
        )
        return set(re.findall(r"[A-Za-zα-ω]", re.sub(r"(?<=\d )[mgsh]\b(?![ ]?[-+=^])|«[^»]*»", "", text)))

    @cached_property
    def plain(self) -> str:
        return normalise(self.text)

    def has(self, formula: Node) -> bool:
        """Whether the question itself writes this formula."""
        for piece in re.findall(r"\$+([^$]+)\$|\\[(\[](.+?)\\[)\]]|([-+*/^() \w.]{3,})", self.text, re.S):
            text = "".join(piece) if not piece[2] else re.split("[A-Za-z]{2,}", piece[2])[-1]
            try:
                if parse(normalise(text).rstrip("=? ")) == formula:
                    return True
            except Unreadable:
                continue
        return False

    def leaves_free(self, formula: Node) -> set[str]:
        """The formula's arbitrary constants and whole-number parameters."""
        periodic = formula.has("°") or Node("symbol", text="π") in formula.walk()
        return {
            name
            for name in formula.symbols
            if name[0] not in self.variables
            and ((name[0] in "ABCDKc" and len(formula.symbols) > 1) or (name in "kmn" and periodic))
        }


def split_name(formula: Node) -> tuple[Node | None, Node]:
    """x = 5 as its name and its value."""
    if formula.kind != "relation" or not set(formula.text) <= set("=≈") or not is_name(formula.parts[0]):
        return None, formula
    if formula.parts[0].kind == "symbol" and formula.parts[0].text in formula.parts[1].symbols:
        return None, formula
    rest = formula._replace(parts=formula.parts[1:], text=formula.text[1:])
    return formula.parts[0], rest if rest.text else rest.parts[0].inner


def match_up(
    golds: Sequence[Part], answers: Sequence[Part], compare: Callable[[Part, Part], Verdict]
) -> Verdict:
    """The same things, in any order."""
    left, verdicts = list(answers), []
    for gold in golds:
        tried = []
        for index, answer in enumerate(left):
            tried.append(compare(gold, answer))
            if tried[-1]:
                del left[index]
                break
        verdicts.append(any_of(tried) if tried else different("count"))
    return all_of(verdicts, "collection") if len(golds) == len(answers) else different("count")


def compare_formulas(gold: Node, answer: Node, question: Question) -> Verdict:
    gold, answer = gold.inner, answer.inner
    if gold == answer:
        return equivalent("formatting")
    if "relation" in (gold.kind, answer.kind):
        return _with_relation(gold, answer, question)
    if "sequence" in (gold.kind, answer.kind):
        return _sequences(gold, answer, question)
    if gold.kind == answer.kind == "ratio":
        return _ratios(gold, answer, question)
    if numbers := _joined_numbers(gold):
        return equivalent("formatting") if numbers == _joined_numbers(answer) else undecided("ambiguous")
    verdict = compare_values(gold, answer, question.text)
    if verdict and _is_spelled(gold, question) and _is_spelled(answer, question):
        return undecided("order")
    if verdict and "ratio" in (gold.kind, answer.kind):
        return equivalent("notation")
    free = question.leaves_free(gold)
    return verdict if verdict or not free else _families(gold, answer, free)


def _joined_numbers(formula: Node) -> list[int]:
    """The parts of a date, a score or a span of years, which is no sum to be worked out."""
    nodes = list(formula.walk())
    numbers = [int(node.text) for node in nodes if node.kind == "number" and node.text.isdecimal()]
    signs = [node.kind for node in nodes if not node.text.isdecimal()]
    joins = len(numbers) - 1
    dashed = joins > 0 and sorted(signs) == ["+"] * joins + ["-"] * joins and formula.parts[0].kind != "-"
    slashed = signs == ["/", "/"] and not any(node.text == "stacked" for node in nodes)
    return numbers if dashed or slashed else []


def _is_spelled(formula: Node, question: Question) -> bool:
    """BCA may be an order or a word. It is a product if the question has these letters, in lower case."""
    letters = "".join(node.text for node in formula.walk() if node.text != "beside")
    only_letters = all(node.kind == "symbol" or node.text == "beside" for node in formula.walk())
    is_product = letters.islower() and set(letters) <= question.variables
    return only_letters and letters.isascii() and letters.isalpha() and not is_product


def _sequences(gold: Node, answer: Node, question: Question) -> Verdict:
    def compare(one: Node, other: Node) -> Verdict:
        return compare_formulas(one, other, question)

    if gold.kind != answer.kind:
        return undecided("shape") if gold.symbols | answer.symbols else different("shape")
    if len(gold.parts) != len(answer.parts):
        return different("count")
    if gold.text == answer.text == "{}":
        return match_up(gold.parts, answer.parts, compare)
    verdict = all_of(map(compare, gold.parts, answer.parts))
    if gold.text == answer.text:
        return verdict
    if "{}" in (gold.text, answer.text):
        return undecided("shape") if match_up(gold.parts, answer.parts, compare) else different("value")
    if len(gold.parts) == 2 and "⟨⟩" not in (gold.text, answer.text):
        ends = zip(gold.text, answer.text, gold.parts, strict=True)
        if any(one != other and not end.has("∞") for one, other, end in ends):
            return different("set")
    return all_of([verdict], "notation")


def _ratios(gold: Node, answer: Node, question: Question) -> Verdict:
    if len(gold.parts) != len(answer.parts):
        return different("count")
    if all_of(compare_values(one, other, "") for one, other in zip(gold.parts, answer.parts, strict=True)):
        return equivalent("formatting")
    clocks = (re.fullmatch(r"\d\d?:[0-5]\d", ":".join(p.text for p in each.parts)) for each in (gold, answer))
    if all(clocks) and "ratio" not in question.text:
        return undecided("ambiguous")
    shares = [[Node("/", (part, each.parts[0])) for part in each.parts[1:]] for each in (gold, answer)]
    return all_of(compare_values(one, other, question.text) for one, other in zip(*shares, strict=True))


def _with_relation(gold: Node, answer: Node, question: Question) -> Verdict:
    (gold_name, gold_value), (name, value) = split_name(gold), split_name(answer)
    golds, answers = _values(gold_value, question), _values(value, question)[:1]
    if golds and answers and _same_name(gold_name, name):
        return all_of([any_of(compare_formulas(each, answers[0], question) for each in golds)], "words")
    if gold.kind == answer.kind:
        return _relations(gold, answer)
    # y + 1 = 2x, against 2x - 1.
    if gold.text == "=" and answer.symbols and len(unknown := gold.symbols - answer.symbols) == 1:
        return _relations(gold, Node("relation", (Node("symbol", text=unknown.pop()), answer), "="))
    return undecided("shape")


def _values(formula: Node, question: Question) -> list[Node]:
    """What a chain such as 1 + 1/3 = 4/3 ≈ 1.33 comes to: its last exact term, and then the others."""
    if formula.kind != "relation":
        return [formula]
    if not set(formula.text) <= set("=≈"):
        return []
    exact = list(formula.parts[: len(formula.text.partition("≈")[0]) + 1])
    if len(exact) > 1 and exact[0].symbols - exact[1].symbols and question.has(exact[0]):
        exact.pop(0)  # a + b = 5, where the question asks for a + b.
    if not all(compare_values(one, other, "") for one, other in pairwise(exact)):
        return []
    return [exact[-1], *formula.parts[len(formula.text.partition("≈")[0]) + 1 :]]


def _same_name(first: Node | None, second: Node | None) -> bool:
    if first is None or second is None or first == second:
        return True
    names = {re.sub(r"^x_\d$", "x", node.text) if node.kind == "symbol" else "" for node in (first, second)}
    functions = [node for node in (first, second) if node.kind == "call" and node.text in ("f", "g")]
    return names == {"x"} or (names == {"y", ""} and len(functions) == 1)


def _relations(gold: Node, answer: Node) -> Verdict:
    """Each step of one is a multiple of the other's."""
    if len(gold.text) != len(answer.text) or not set(gold.text + answer.text) <= set(FLIPPED):
        return undecided("shape")
    if gold.symbols != answer.symbols or not gold.symbols:
        return undecided("symbols")
    backwards = Node("relation", answer.parts[::-1], "".join(FLIPPED[sign] for sign in answer.text[::-1]))
    return any_of(
        all_of(map(_step, gold.text, pairwise(gold.parts), each.text, pairwise(each.parts)), "algebra")
        for each in (answer, backwards)
    )


def _step(sign: str, sides: tuple[Node, Node], other_sign: str, other_sides: tuple[Node, Node]) -> Verdict:
    first, second = (Node("+", (left, Node("-", (right,)))) for left, right in (sides, other_sides))
    ratios = [one / other for _, one, other, _ in samples(first, second) if abs(other) > _TINY]
    if len(ratios) > 2 and abs(ratios[0]) > _TINY and all(abs(r / ratios[0] - 1) < _TINY for r in ratios):
        facing = other_sign if mp.re(ratios[0]) > 0 else FLIPPED[other_sign]
        return equivalent("algebra") if facing == sign else different("relation")
    if sign == other_sign == "=":
        for name in sorted(first.symbols):
            roots = [(_root(first, name, index), _root(second, name, index)) for index in (0, 1, 2, 8, 9)]
            if all(None not in pair for pair in roots):
                same = all(mp.almosteq(*pair, _TINY) for pair in roots)
                return equivalent("algebra") if same else different("relation")
    return undecided("relation")


def _root(formula: Node, name: str, index: int) -> object:
    """Where a formula is zero, if it is linear in the symbol."""
    try:
        one, two, far = (Point(index, {name: mp.mpf(x)}).value(formula) for x in (1, 2, -7.25))
        return 1 - one / (two - one) if abs(one - 8.25 * (two - one) - far) < _TINY < abs(two - one) else None
    except (ZeroDivisionError, ValueError, TypeError):
        return None


def _families(gold: Node, answer: Node, free: set[str]) -> Verdict:
    """sin²x + C is -cos²x + C, and kπ + π/2 is kπ - π/2."""
    if len(free) > 1 or gold.symbols != answer.symbols:
        return undecided("symbols")
    (name,) = free
    shifts = []
    for index in (0, 1, 4, 5):
        try:
            lines = [
                [Point(index, {name: mp.mpf(x)}).value(formula) for x in (0, 1, 5)]
                for formula in (gold, answer)
            ]
        except (ZeroDivisionError, ValueError, TypeError):
            return undecided("undefined")
        slope, other_slope = (line[1] - line[0] for line in lines)
        linear = all(abs(line[0] + 5 * (line[1] - line[0]) - line[2]) < _TINY for line in lines)
        if not linear or abs(slope) < _TINY or abs(abs(slope) - abs(other_slope)) > _TINY:
            return undecided("symbols")
        shifts.append((lines[0][0] - lines[1][0]) / slope)
    whole = name not in "kmn" or abs(shifts[0] - mp.nint(shifts[0])) < _TINY
    additive = name in "kmn" or (name in "Cc" and abs(slope - 1) < _TINY)
    if additive and whole and all(abs(shift - shifts[0]) < _TINY for shift in shifts):
        return equivalent("symbols")
    return undecided("symbols")


def scaled(formula: Node, numerator: int, denominator: int) -> Node:
    return Node("/", (Node("*", (formula, number(numerator))), number(denominator)), "stacked")
