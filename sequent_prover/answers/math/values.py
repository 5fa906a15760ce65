"""Whether two formulas have one value, by evaluating both with mpmath at seeded points.

The precision grows with the largest and smallest numbers on the way, so that 2^1000 + 1 is not 2^1000.
"""

import operator
import random
import re
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

from mpmath import mp

from sequent_prover.answers.math.grammar import Node, Unreadable
from sequent_prover.answers.numbers import compare_rounded, last_digit
from sequent_prover.answers.verdict import Verdict, any_of, different, equivalent, undecided

Number = Any
"""An mpmath number, real or complex."""

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.neg,
    "*": operator.mul,
    "/": operator.truediv,
    "group": operator.pos,
}

_BITS, _MOST_BITS = 200, 50_000
_POINTS, _POINTS_WITH_STEPS, _FEWEST_POINTS = 16, 64, 3
_WHOLE = ("n", "m", "k", "N")
_RANGES = ((0.05, 0.45), (0.5, 0.95), (1.1, 3), (3, 12))
_POSITIVE = re.compile(r"\b(?:positive|length|radius|side|area|volume|triangle|distance|height|mass)", re.I)

mp.prec = _BITS


class TooLarge(Exception):
    pass


def _snapped(x: Number) -> Number:
    """So that the floor of log_2 8 is not 2."""
    return mp.nint(x) if abs(x - mp.nint(x)) < mp.ldexp(1, 60 - mp.prec) * (1 + abs(x)) else x


def _root(x: Number, degree: Number) -> Number:
    return (
        -((-x) ** (1 / degree)) if mp.im(x) == 0 and mp.re(x) < 0 and degree % 2 == 1 else x ** (1 / degree)
    )


_FUNCTIONS: dict[str, Callable[..., Number]] = {
    **{name: getattr(mp, name) for name in "sin cos tan cot sec csc sinh cosh tanh exp log ln sqrt".split()},
    **{f"arc{name}": getattr(mp, f"a{name}") for name in ("sin", "cos", "tan", "cot")},
    "lg": mp.log10,
    "abs": abs,
    "root": _root,
    "binomial": mp.binomial,
    "!": mp.factorial,
    "!!": mp.fac2,
    "floor": lambda x: mp.floor(_snapped(x)),
    "ceil": lambda x: mp.ceil(_snapped(x)),
    # Unknown functions, as two that satisfy no identity.
    "f": lambda x: mp.sin(x + 0.7) + x**2 / 3,
    "g": lambda x: mp.cos(x + 0.2) + x**3 / 5,
}
_GROWS_FAST = ("exp", "sinh", "cosh", "binomial", "!", "!!")


class Point:
    """A value for every symbol. Every fourth point has negative ones."""

    def __init__(self, index: int = 0, given: Mapping[str, Number] | None = None) -> None:
        self.index, self.signed, self._given = index, index % 4 == 3, given or {}
        self.scale = 0
        """The most binary digits, before or after the point, that any step has needed."""

    def value(self, node: Node) -> Number:
        result = self._value(node)
        if result and mp.isfinite(result):
            self.scale = max(self.scale, abs(mp.mag(result)))
        if self.scale > _MOST_BITS:
            raise TooLarge
        return result

    def _value(self, node: Node) -> Number:
        parts = [self.value(part) for part in node.parts]
        match node.kind:
            case "number":
                self.scale = max(self.scale, 4 * len(node.text))
                return mp.mpf(node.text)
            case "based":
                digits, base = node.text.split("_")
                return mp.mpf(int(digits, int(base)))
            case "symbol":
                constant = {"π": mp.pi, "e": mp.e, "i": mp.j}.get(node.text)
                return +constant if constant else self._given.get(node.text, _draw(node.text, self.index))
            case "∞":
                return mp.inf
            case "%" | "°":
                return parts[0] / 100 if node.kind == "%" else mp.radians(parts[0])
            case "ratio" if len(parts) == 2:
                return parts[0] / parts[1]
            case "^":
                if parts[0] and abs(parts[1] * mp.log(abs(parts[0]), 2)) > _MOST_BITS:
                    raise TooLarge
                return parts[0] ** _snapped(parts[1])
            case "call" | "!" | "!!":
                name = node.text or node.kind
                if name in _GROWS_FAST and abs(parts[0]) > _MOST_BITS:
                    raise TooLarge
                return _FUNCTIONS[name](*parts)
        if node.kind not in ARITHMETIC:
            raise Unreadable
        return ARITHMETIC[node.kind](*parts)


@lru_cache(4096)
def _draw(name: str, index: int) -> Number:
    rng = random.Random(f"{name}/{index}")
    if name in _WHOLE:
        return mp.mpf(rng.randint(1, 9 if index < _POINTS else 60))
    # The first points put all symbols in one range, since a formula may be real only there.
    size = rng.uniform(*(_RANGES[index % 3] if index < 8 else rng.choice(_RANGES)))
    return mp.mpf(-size if index % 4 == 3 and (index == 3 or rng.random() < 0.5) else size)


def samples(first: Node, second: Node) -> Iterator[tuple[Point, Number, Number, bool]]:
    """Both values at each point where both are defined, and whether they are the same."""
    steps = any(node.text in ("floor", "ceil") for each in (first, second) for node in each.walk())
    for index in range(1 if not first.symbols | second.symbols else _POINTS_WITH_STEPS if steps else _POINTS):
        point = Point(index)
        try:
            one, other = point.value(first), point.value(second)
            scale = point.scale
            with mp.workprec(_BITS + 2 * scale):
                if scale > 40:
                    one, other = point.value(first), point.value(second)
                same = one == other or abs(one - other) < mp.ldexp(1, -scale - _BITS // 2)
        except (ZeroDivisionError, ValueError, TypeError):
            continue
        except TooLarge:
            if not first.symbols | second.symbols:
                raise
            continue
        if not mp.isnan(one) and not mp.isnan(other):
            yield point, one, other, same


def compare_values(gold: Node, answer: Node, question: str) -> Verdict:
    if gold == answer:
        return equivalent("formatting")
    if gold.kind == answer.kind and gold.kind in ("°", "%"):
        return compare_values(gold.parts[0], answer.parts[0], question)
    if gold.has("°", "%", "based") == answer.has("°", "%", "based"):
        return _compare(gold, answer, question)
    # 45 may mean 45°, and 317 may mean 317 in base 8.
    unmarked = _compare(_unmarked(gold), _unmarked(answer), question)
    if unmarked:
        return equivalent("formatting") if unmarked.decided_by != "numeric" else unmarked
    return unmarked if gold.has("based") else any_of([_compare(gold, answer, question), unmarked])


def _unmarked(node: Node) -> Node:
    if node.kind in ("°", "%"):
        return node.parts[0]
    if node.kind == "based" and (digits := node.text.split("_")[0]).isdecimal():
        return Node("number", text=digits)
    return node if node.kind == "call" else node._replace(parts=tuple(map(_unmarked, node.parts)))


def _compare(gold: Node, answer: Node, question: str) -> Verdict:
    found = list(samples(gold, answer))
    if not gold.symbols | answer.symbols:
        if not found:
            return undecided("undefined")
        _, one, other, same = found[0]
        if same:
            return equivalent("algebra" if gold.has("call", "^") or answer.has("call", "^") else "numeric")
        verdict = different("value")
        if all(mp.isfinite(x) and not mp.im(x) for x in (one, other)) and abs(one - other) > 2.0**-150:
            verdict = compare_rounded(_written(gold, one), _written(answer, other), question)
    else:
        real = [each for each in found if not mp.im(each[1]) and not mp.im(each[2])]
        usable = real if len(real) >= _FEWEST_POINTS else [each for each in found if not each[0].signed]
        if len(usable) < _FEWEST_POINTS:
            return undecided("undefined")
        misses = [point for point, _, _, same in usable if not same]
        barred = any(node.text == "abs" for each in (gold, answer) for node in each.walk())
        if all(point.signed for point in misses) and not (misses and barred):
            return equivalent("algebra") if not misses or _POSITIVE.search(question) else undecided("domain")
        if gold.symbols != answer.symbols:
            return undecided("symbols")
        partly = sum(same for *_, same in usable) >= _FEWEST_POINTS and not barred
        verdict = undecided("domain") if partly else different("value")
    if verdict.outcome == "different" and (_is_ambiguous(gold) or _is_ambiguous(answer)):
        return undecided("ambiguous")
    return verdict


def _is_ambiguous(formula: Node) -> bool:
    """It has 1/2x, a logarithm of no base, an unknown function, or a decimal that may be rounded."""
    return any(
        (node.text == "beside" and node.parts[0].kind == "/" and not node.parts[0].text)
        or (node.kind == "call" and node.text in ("log", "f", "g") and len(node.parts) == 1)
        or (node.kind == "number" and len(node.text.partition(".")[2]) > 1 and _digit(formula) is None)
        for node in formula.walk()
    )


def _written(node: Node, value: Number) -> tuple[Fraction, Fraction | None]:
    exact = _fraction(value)
    # Binary digits would hide that a number is whole, or halfway between two roundings.
    short = exact.limit_denominator(10**20)
    return short if abs(short - exact) * 10**50 <= abs(exact) else exact, _digit(node)


def _fraction(value: Number) -> Fraction:
    mantissa, exponent = abs(mp.re(value)).man_exp
    return int(mp.sign(mp.re(value))) * int(mantissa) * Fraction(2) ** int(exponent)


def _digit(node: Node) -> Fraction | None:
    """The value of the last digit, for a decimal with at most a sign, a mark and a power of ten."""
    if node.kind == "number":
        return last_digit(node.text)
    if not node.parts or (digit := _digit(node.parts[0])) is None:
        return None
    if node.kind in ("-", "group"):
        return digit
    if node.kind in ("%", "°") or (
        node.kind == "*" and node.parts[1].parts[:1] == (Node("number", text="10"),)
    ):
        scaled = node._replace(parts=(Node("number", text="1"), *node.parts[1:]))
        return digit * _written(Node("∅"), Point().value(scaled))[0] if digit < 1 else None
    return None
