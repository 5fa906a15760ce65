"""Parses one formula, as `notation` spells it, into a tree."""
# ruff: noqa: RUF001

import re
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

from lark import Lark, LarkError, Transformer, v_args

from sequent_prover.answers.math.notation import FUNCTIONS

_GRAMMAR = rf"""
?start: relation
?relation: ratio (RELATION ratio)*
?ratio: sets (":" sets)*
?sets: sum | sets /[∪∩∖]/ sum -> binary
?sum: term | sum SIGN term -> plus
?term: signed | term /[*\/]/ signed -> binary | term factor -> beside
?signed: factor | SIGN signed -> sign
?factor: power | apply
apply: FUNCTION ["_" atom] ["^" exponent] (power+ | apply)
?power: marked | marked "^" exponent
?exponent: power | SIGN exponent -> sign
?marked: atom | marked /!!?|[%°]/ -> mark
?atom: NUMBER -> number
    | BASED -> based
    | SYMBOL -> symbol
    | /[∞ℝ∅]/ -> constant
    | /[(\[⟨⦃{{]/ [relation (("," | ";") relation)*] /[)\]⟩⦄}}]/ -> brackets
    | "\\frac" atom atom -> fraction
    | "\\binom" atom atom -> binomial
    | "√" atom -> root
    | "∛" atom atom -> root

SIGN: /[-+±∓]/
RELATION: /[=<>≤≥≠≈∈]/
FUNCTION: /\\({"|".join(FUNCTIONS)})/
NUMBER: /(\d+\.?\d*|\.\d+)([eE]-?\d{{1,3}}|E\+\d{{1,3}}|e\+\d\d)?/
BASED.2: /\d[\dA-F]*_(\d+|\{{\(?\d+\)?\}})/
SYMBOL: /[∠△] ?[A-Z]{{1,3}}|[A-Za-zΑ-Ωα-ω](_ ?(\{{([^{{}}]|\{{[^{{}}]*\}})*\}}|\d+|\\?\w))?'*/
%ignore /\s+/
"""
_CLOSERS = dict(zip("([⟨⦃{", ")]⟩⦄}", strict=True))


class Unreadable(Exception):
    pass


class Node(NamedTuple):
    kind: str
    """An operator's own sign, or number, based, symbol, call, group, sequence, ratio or relation."""
    parts: tuple["Node", ...] = ()
    text: str = ""
    """The digits, the name, a sequence's two brackets, or a relation's signs."""

    def walk(self) -> Iterator["Node"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def rewrite(self, change: Callable[["Node"], "Node"]) -> "Node":
        return change(self._replace(parts=tuple(part.rewrite(change) for part in self.parts)))

    def has(self, *kinds: str) -> bool:
        return any(node.kind in kinds for node in self.walk())

    @property
    def symbols(self) -> set[str]:
        return {node.text for node in self.walk() if node.kind == "symbol"} - {"π", "e", "i"}

    @property
    def inner(self) -> "Node":
        return self.parts[0].inner if self.kind == "group" else self


def number(digits: object) -> Node:
    return Node("number", text=str(digits).lower())


@v_args(inline=True)
class _Builder(Transformer[Any, Node]):
    def number(self, digits: str) -> Node:
        return number(digits)

    def based(self, text: str) -> Node:
        return Node("based", text=re.sub(r"[{}()]", "", text))

    def symbol(self, name: str) -> Node:
        return Node("symbol", text=re.sub(r"[\s{}«»\\]", "", name))

    def constant(self, sign: str) -> Node:
        return Node(str(sign))

    def binary(self, left: Node, sign: str, right: Node) -> Node:
        return Node(str(sign), (left, right))

    def sign(self, sign: str, node: Node) -> Node:
        return node if sign == "+" else Node(str(sign), (node,))

    def plus(self, left: Node, sign: str, right: Node) -> Node:
        return Node("+", (left, self.sign(sign, right)))

    def beside(self, left: Node, right: Node) -> Node:
        if left.kind == right.kind == "number":
            raise Unreadable
        if left.kind == "symbol" and left.text in ("f", "g") and right.kind == "group":
            return Node("call", right.parts, left.text)
        return Node("*", (left, right), "beside")

    def power(self, base: Node, exponent: Node) -> Node:
        return Node("^", (base, exponent))

    def mark(self, node: Node, sign: str) -> Node:
        return Node(str(sign), (node,))

    def fraction(self, top: Node, bottom: Node) -> Node:
        return Node("/", (top, bottom), "stacked")

    def binomial(self, top: Node, bottom: Node) -> Node:
        return Node("call", (top, bottom), "binomial")

    def root(self, *nodes: Node) -> Node:
        return Node("call", nodes[::-1], "sqrt" if len(nodes) == 1 else "root")

    def ratio(self, *terms: Node) -> Node:
        return Node("ratio", terms)

    def relation(self, *parts: Any) -> Node:
        return Node("relation", parts[::2], "".join(parts[1::2]))

    def brackets(self, opening: str, *rest: Any) -> Node:
        items, closing = tuple(item for item in rest[:-1] if item is not None), rest[-1]
        if _CLOSERS[opening] != closing and not (len(items) == 2 and opening + closing in ("(]", "[)")):
            raise Unreadable
        if not items:
            return Node("∅")
        if len(items) == 1 and opening != "⦃":
            return items[0] if opening == "{" else Node("group", items)
        return Node("sequence", items, "{}" if opening in "⦃{" else opening + closing)

    def apply(self, name: str, base: Node | None, exponent: Node | None, *factors: Node) -> Node:
        name, first = name[1:], factors[0]
        if first.kind == "^" and first.parts[0].kind == "group" and not exponent:
            first, exponent = first.parts
        # Brackets end the argument. Without them it runs on, as in sin 2x.
        argument, rest = (first, factors[1:]) if first.kind == "group" else (reduce(self.beside, factors), ())
        if exponent == Node("-", (number(1),)) and f"arc{name}" in FUNCTIONS:
            name, exponent = f"arc{name}", None
        call = Node("call", (argument, base) if base else (argument,), name)
        return reduce(self.beside, rest, self.power(call, exponent) if exponent else call)


_parser = Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


def parse(text: str) -> Node:
    try:
        tree: Any = _parser.parse(_pair_bars(re.sub(r"√ ?\[([^\[\]]*)\]", r"∛{\1}", text)))
    except LarkError:
        raise Unreadable from None
    node: Node = tree
    return node.inner


def _pair_bars(text: str) -> str:
    """A bar closes an absolute value if one is open and an operand stands before it."""
    first, *pieces = text.split("|")
    depth, text = 0, first
    for piece in pieces:
        closes = depth and text.rstrip()[-1] not in "+-*/(^{"
        depth += -1 if closes else 1
        text += (")}" if closes else "{\\abs(") + piece
    return text
