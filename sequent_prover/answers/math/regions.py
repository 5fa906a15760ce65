"""Sets of real numbers, whether written as intervals, inequalities or both."""
# ruff: noqa: RUF001

import sys
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from sequent_prover.answers.math.grammar import Node, Unreadable, number
from sequent_prover.answers.math.prose import Reading
from sequent_prover.answers.math.values import ARITHMETIC, Point, compare_values
from sequent_prover.answers.verdict import Verdict, all_of, different, undecided

_TOP = Node("∞")
_BOTTOM = Node("-", (_TOP,))
FLIPPED = dict(zip("<>≤≥=≠", "><≥≤=≠", strict=True))


class NeedsSympy(Exception):
    """Raised in a worker that has not loaded it, so that the pair goes to one that has."""


class _End(NamedTuple):
    place: float
    lean: int
    """1 for just above the place and -1 for just below: an open end."""
    formula: Node


Region = list[tuple[_End, _End]]


def is_region(reading: Reading) -> bool:
    """Whether it can be nothing else. (1, 2) alone may be a point."""
    return any(
        node.kind in ("∪", "∩", "∖", "ℝ", "∅") or (node.kind == "relation" and set(node.text) & set("<>≤≥≠∈"))
        for item in reading.items
        if item.formula
        for node in item.formula.walk()
    )


def compare_regions(gold: Reading, answer: Reading, question: str) -> Verdict:
    # An answer that is still to be solved may only restate the question.
    first, second = _read(gold, solve=True), _read(answer, solve=False)
    # Which ends meet may depend on a parameter.
    symbolic = any(end.formula.symbols for span in first + second for end in span)
    unlike = undecided("symbols") if symbolic else different("set")
    if len(first) != len(second):
        return unlike
    ends = [pair for one, other in zip(first, second, strict=True) for pair in zip(one, other, strict=True)]
    if any(one.lean != other.lean for one, other in ends):
        return unlike
    return all_of((compare_values(one.formula, other.formula, question) for one, other in ends), "notation")


def is_name(node: Node) -> bool:
    """Such as x, f(x), AB, |AB|, V_1:V_2 or (x, y): what an equation may put before its value."""
    if node.kind == "*" and node.parts[1].kind in ("group", "sequence"):
        return node.parts[0].kind == "symbol"
    if node.kind == "*":
        return all(
            part.kind in ("*", "symbol") and part.text[:1].isupper() | (part.kind == "*")
            for part in node.walk()
        )
    if node.kind == "call" and node.text in ("f", "g"):
        return True
    if node.kind in ("group", "ratio", "sequence", "call", "/"):
        return all(map(is_name, node.parts))
    return node.kind == "symbol" and node.text != "π"


def _read(reading: Reading, *, solve: bool) -> Region:
    formulas = [item.formula for item in reading.items if item.formula]
    subjects: set[Node] = set()
    regions = [_region(formula, subjects, solve) for formula in formulas]
    if len(formulas) < len(reading.items) or len(subjects) > 1:
        raise Unreadable
    if "or" not in reading.joiners and all(formula.kind == "relation" for formula in formulas):
        common = reduce(_meet, regions)
        if common or "and" in reading.joiners:
            return common
    return _merged([span for region in regions for span in region])


def _region(node: Node, subjects: set[Node], solve: bool) -> Region:
    node = node.inner
    if node.kind in ("∪", "∩", "∖") or (
        node.kind == "+" and node.parts[1].kind == "-" and node.has("ℝ", "sequence")
    ):
        other = node.parts[1].parts[0] if node.parts[1].kind == "-" else node.parts[1]
        left, right = (_region(part, subjects, solve) for part in (node.parts[0], other))
        return (
            _merged(left + right)
            if node.kind == "∪"
            else _meet(left, right if node.kind == "∩" else _rest(right))
        )
    if node.kind in ("∅", "ℝ") or node == Node("symbol", text="R"):
        return [] if node.kind == "∅" else _rest([])
    if node.kind == "sequence" and node.text == "{}":
        return _merged([span for part in node.parts for span in _span(part, part, "[]")])
    if node.kind == "sequence" and len(node.parts) == 2 and node.text != "⟨⟩":
        if not (span := _span(node.parts[0], node.parts[1], node.text)):
            raise Unreadable  # Its ends are out of order, or their order depends on a parameter.
        return span
    if node.kind != "relation":
        return _span(node, node, "[]")
    if node.text in ("∈", "=") and is_name(node.parts[0]):
        subjects.add(node.parts[0])
        return _region(node.parts[1], subjects, solve)
    return _inequality(node, subjects, solve)


def _inequality(node: Node, subjects: set[Node], solve: bool) -> Region:
    if len(node.parts) > 3 or not set(node.text) <= set(FLIPPED):
        raise Unreadable
    at = 1 if len(node.parts) == 3 or not node.parts[0].symbols else 0
    subject = node.parts[at]
    if not is_name(subject) or (subject.kind == "call" and subject.text not in ("f", "g")):
        if not solve or len(node.symbols) != 1:
            raise Unreadable
        subjects.add(Node("symbol", text=min(node.symbols)))
        return _solved(node)
    subjects.add(subject)
    bounds = [(FLIPPED[node.text[0]], node.parts[0])] if at else []
    bounds += [(node.text[at], node.parts[at + 1])] if at + 1 < len(node.parts) else []
    if (
        len(bounds) == 1
        and bounds[0][1].symbols
        and (bounds[0][1].kind == "symbol" or subject.symbols & bounds[0][1].symbols)
    ):
        raise Unreadable  # In a < b, either may be the subject.
    return reduce(_meet, (_bounded(sign, bound) for sign, bound in bounds))


def _bounded(sign: str, bound: Node) -> Region:
    if sign in "=≠":
        return _span(bound, bound, "[]") if sign == "=" else _rest(_span(bound, bound, "[]"))
    if sign in "<≤":
        return _span(_BOTTOM, bound, "()" if sign == "<" else "(]")
    return _span(bound, _TOP, "()" if sign == ">" else "[)")


def _span(low: Node, high: Node, brackets: str) -> Region:
    def end(formula: Node, lean: int, closed: bool) -> _End:
        try:
            place = float(f"{float(Point(2).value(formula)):.13g}")
        except (TypeError, ValueError, ZeroDivisionError):
            raise Unreadable from None
        return _End(place, 0 if closed and not formula.has("∞") else lean, formula)

    return _merged([(end(low, 1, brackets[0] == "["), end(high, -1, brackets[1] == "]"))])


def _merged(spans: Sequence[tuple[_End, _End]]) -> Region:
    region: Region = []
    for low, high in sorted(span for span in spans if span[0][:2] <= span[1][:2]):
        if region and (low.place, low.lean - 1) <= region[-1][1][:2]:
            region[-1] = (region[-1][0], max(region[-1][1], high))
        else:
            region.append((low, high))
    return region


def _meet(first: Region, second: Region) -> Region:
    return _merged([(max(one[0], other[0]), min(one[1], other[1])) for one in first for other in second])


def _rest(region: Region) -> Region:
    ((bottom, top),) = _span(_BOTTOM, _TOP, "()")
    lows = [bottom, *(high._replace(lean=high.lean + 1) for _, high in region)]
    highs = [*(low._replace(lean=low.lean - 1) for low, _ in region), top]
    return _merged(list(zip(lows, highs, strict=True)))


def _solved(relation: Node) -> Region:
    if not (sympy := sys.modules.get("sympy")):
        raise NeedsSympy
    unknown = sympy.Symbol("x", real=True)
    operations = ARITHMETIC | {"^": pow, "abs": abs, "sqrt": sympy.sqrt}

    def build(node: Node) -> Any:
        if node.kind == "number":
            return sympy.Rational(node.text)
        if node.kind == "symbol":
            return {"π": sympy.pi, "e": sympy.E}.get(node.text, unknown)
        if not (operation := operations.get(node.text if node.kind == "call" else node.kind)):
            raise Unreadable
        return operation(*map(build, node.parts))

    def formula(value: Any) -> Node:
        return number(value.evalf(50)) if value.is_finite else _TOP if value > 0 else _BOTTOM

    solution, terms = sympy.Reals, list(map(build, relation.parts))
    for sign, left, right in zip(relation.text, terms, terms[1:], strict=False):
        name = {"≤": "<=", "≥": ">=", "≠": "!=", "=": "=="}.get(sign, sign)
        solution &= sympy.solveset(sympy.Rel(left, right, name), unknown, sympy.Reals)
    region: Region = []
    for part in solution.args if solution.is_Union else [solution]:
        if part.is_Interval:
            brackets = "[("[bool(part.left_open)] + "])"[bool(part.right_open)]
            region += _span(formula(part.start), formula(part.end), brackets)
        elif part.is_FiniteSet:
            region += [span for point in map(formula, part) for span in _span(point, point, "[]")]
        else:
            raise Unreadable
    return _merged(region)
