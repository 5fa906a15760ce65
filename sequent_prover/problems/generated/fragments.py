"""One generator for each fragment of logic. SymPy works out each answer, so that it owes nothing to Z3.

A generator is given `size` things to name. It may return None, to be drawn again.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import pairwise, permutations
from random import Random
from typing import Any, NamedTuple

import sympy
from sympy import And, Equivalent, Implies, Not, Or, Symbol, Xor, satisfiable

from sequent_prover.problems.generated.parts import Draft, both_ways, label, listed, script, value_of
from sequent_prover.problems.problem import LETTERS


class Form(NamedTuple):
    """One kind of statement, three ways."""

    english: str
    smt: str
    meaning: Callable[..., Any]

    def of(self, *parts: str | int) -> "Statement":
        terms = (Symbol(part) if isinstance(part, str) else sympy.Integer(part) for part in parts)
        return Statement(self.english.format(*parts), self.smt.format(*parts), self.meaning(*terms))


class Statement(NamedTuple):
    english: str
    smt: str
    meaning: Any


def _draft(
    opening: str, facts: Sequence[Statement], question: str, answer: object, code: str
) -> Draft | None:
    text = " ".join([opening, *(f"{fact.english}." for fact in facts), question])
    return None if answer is None else Draft(text, str(answer), code)


def _links(rng: Random, names: Sequence[str]) -> list[list[str]]:
    """Pairs that join all the names, in any order and direction."""
    links = [rng.sample([rng.choice(names[:index]), names[index]], 2) for index in range(1, len(names))]
    return rng.sample(links, len(links))


def _settle(premises: Any, claim: Any) -> str | None:
    return label(satisfiable(premises & claim), satisfiable(premises & ~claim))


_CONNECTIVES = [
    Form("If {0} is on then {1} is on", "(=> {0} {1})", Implies),
    Form("If {0} is on then {1} is off", "(=> {0} (not {1}))", lambda p, q: p >> ~q),
    Form("At least one of {0} and {1} is on", "(or {0} {1})", Or),
    Form("Exactly one of {0} and {1} is on", "(xor {0} {1})", Xor),
    Form("The lamps {0} and {1} are alike", "(= {0} {1})", Equivalent),
]
_STATES = [Form("The lamp {0} is on", "{0}", And), Form("The lamp {0} is off", "(not {0})", Not)]


def propositional(rng: Random, names: list[str]) -> Draft | None:
    given, asked = rng.sample(names, 2)
    facts = [rng.choice(_CONNECTIVES).of(*link) for link in _links(rng, rng.sample(names, len(names)))]
    facts.append(rng.choice(_STATES).of(given))
    answer = _settle(And(*(fact.meaning for fact in facts)), Symbol(asked))
    code = script(names, "Bool", (fact.smt for fact in facts), both_ways(asked))
    return _draft(f"There are lamps {listed(names)}.", facts, f"Is {asked} on?", answer, code)


def first_order(rng: Random, names: list[str]) -> Draft | None:
    """Monadic, so a model needs no more than the named thing and a witness for each "some"."""
    things = ("named", "witness", "spare")

    def atom(kind: Symbol, thing: str) -> Any:
        return Symbol(f"{kind} {thing}")

    every, no, some = (
        Form(
            "Every {0} is a {1}",
            "(forall ((x Thing)) (=> ({0} x) ({1} x)))",
            lambda p, q: And(*(atom(p, x) >> atom(q, x) for x in things)),
        ),
        Form(
            "No {0} is a {1}",
            "(forall ((x Thing)) (=> ({0} x) (not ({1} x))))",
            lambda p, q: And(*(atom(p, x) >> ~atom(q, x) for x in things)),
        ),
        Form(
            "Some {0} is a {1}",
            "(exists ((x Thing)) (and ({0} x) ({1} x)))",
            lambda p, q: Or(*(atom(p, x) & atom(q, x) for x in things)),
        ),
    )
    facts = [rng.choice([every, every, no]).of(*link) for link in _links(rng, rng.sample(names, len(names)))]
    facts.append(some.of(*rng.sample(names, 2)))
    claim = rng.choice([every, no, some]).of(*rng.sample(names, 2))
    answer = _settle(And(*(fact.meaning for fact in facts)), claim.meaning)
    kinds = " ".join(f"(declare-fun {name} (Thing) Bool)" for name in names)
    code = (
        f"(declare-sort Thing 0) {kinds} {script((), '', (fact.smt for fact in facts), both_ways(claim.smt))}"
    )
    return _draft(f"There are kinds {listed(names)}.", facts, f"Conclusion: {claim.english}.", answer, code)


_EQUATIONS = [
    Form("The number {0} is {2} more than {1}", "(= {0} (+ {1} {2}))", lambda x, y, n: x - y - n),
    Form("The number {0} is {2} less than {1}", "(= {0} (- {1} {2}))", lambda x, y, n: x - y + n),
    Form("The sum of {0} and {1} is {2}", "(= (+ {0} {1}) {2})", lambda x, y, n: x + y - n),
    Form("The number {0} is {2} times {1}", "(= {0} (* {2} {1}))", lambda x, y, n: x - n * y),
]
_SHARE = Form("The number {0} is {1} divided by {2}", "(= {0} (/ {1} {2}))", lambda x, y, n: x - y / n)
_VALUE = Form("The number {0} is {1}", "(= {0} {1})", operator.sub)


def _arithmetic(rng: Random, names: list[str], sort: str) -> Draft | None:
    given, asked = rng.sample(names, 2)
    forms = _EQUATIONS if sort == "Int" else [*_EQUATIONS, _SHARE, _SHARE]
    facts = [
        rng.choice(forms).of(*link, rng.randint(2, 9)) for link in _links(rng, rng.sample(names, len(names)))
    ]
    facts.append(_VALUE.of(given, rng.randint(1, 20)))
    (values,) = sympy.linsolve([fact.meaning for fact in facts], list(map(Symbol, names)))
    answer = values[names.index(asked)]
    if answer < 0 or all(value.is_integer for value in values) != (sort == "Int"):
        return None
    code = script(names, sort, (fact.smt for fact in facts), value_of(asked))
    opening = f"There are {'integers' if sort == 'Int' else 'real numbers'} {listed(names)}."
    return _draft(opening, facts, f"What is {asked}?", answer, code)


def integer(rng: Random, names: list[str]) -> Draft | None:
    return _arithmetic(rng, names, "Int")


def real(rng: Random, names: list[str]) -> Draft | None:
    return _arithmetic(rng, names, "Real")


def _arrangements(names: Sequence[str], facts: Sequence[Statement]) -> list[dict[str, int]]:
    """Each way of giving the names different places, from 1, that the facts allow."""
    allows = sympy.lambdify(list(map(Symbol, names)), And(*(fact.meaning for fact in facts)), "math")
    places = permutations(range(1, len(names) + 1))
    return [dict(zip(names, each, strict=True)) for each in places if allows(*each)]


_ORDERS = [
    Form("The boat {0} arrived before {1}", "(< {0} {1})", operator.lt),
    Form("The boat {0} arrived after {1}", "(> {0} {1})", operator.gt),
    Form("The boat {0} was not ahead of {1}", "(not (< {0} {1}))", operator.ge),
]


def ordering(rng: Random, names: list[str]) -> Draft | None:
    facts = [rng.choice(_ORDERS).of(*link) for link in _links(rng, rng.sample(names, len(names)))]
    first, second = rng.sample(names, 2)
    results = {world[first] < world[second] for world in _arrangements(names, facts)}
    if any({first, second} == set(map(str, fact.meaning.free_symbols)) for fact in facts):
        return None
    premises = [f"(distinct {' '.join(names)})", *(fact.smt for fact in facts)]
    code = script(names, "Int", premises, both_ways(f"(< {first} {second})"))
    question = f"Did {first} arrive before {second}?"
    answer = label(True in results, False in results)
    return _draft(f"There are boats {listed(names)}, with no ties.", facts, question, answer, code)


_SEATS = [
    Form("The crate {0} is not in slot {2}", "(not (= {0} {2}))", lambda x, y, n: sympy.Ne(x, n)),
    Form("The crate {0} is just after {1}", "(= {0} (+ {1} 1))", lambda x, y, n: sympy.Eq(x, y + 1)),
    Form("The crate {0} is somewhere before {1}", "(< {0} {1})", lambda x, y, n: x < y),
    Form("The crate {0} is next to {1}", "(= (abs (- {0} {1})) 1)", lambda x, y, n: sympy.Eq(abs(x - y), 1)),
]


def finite_domain(rng: Random, names: list[str]) -> Draft | None:
    size, facts = len(names), []
    while True:
        facts.append(rng.choice(_SEATS).of(*rng.sample(names, 2), rng.randint(1, size)))
        if not (worlds := _arrangements(names, facts)):
            facts.pop()
        elif fixed := [name for name in names if len({world[name] for world in worlds}) == 1]:
            break
    asked = rng.choice(fixed)
    ranges = [f"(<= 1 {name} {size})" for name in names]
    checks = " ".join(f"(push) (assert (= {asked} {slot})) (check-sat) (pop)" for slot in range(1, size + 1))
    code = script(
        names, "Int", [*ranges, f"(distinct {' '.join(names)})", *(fact.smt for fact in facts)], checks
    )
    opening = f"There are crates {listed(names)}, one in each of the slots 1 to {size}."
    draft = _draft(opening, facts, f"Which slot holds {asked}?", LETTERS[worlds[0][asked] - 1], code)
    return draft and draft._replace(options=tuple(f"slot {slot}" for slot in range(1, size + 1)))


_STEPS = [
    Form("The byte {0} is {1} plus {2}", "(= {0} (bvadd {1} (_ bv{2} 8)))", lambda x, y, n: lambda v: v + n),
    Form("The byte {0} is {1} times {2}", "(= {0} (bvmul {1} (_ bv{2} 8)))", lambda x, y, n: lambda v: v * n),
    Form("The byte {0} is {1} xor {2}", "(= {0} (bvxor {1} (_ bv{2} 8)))", lambda x, y, n: lambda v: v ^ n),
    Form("The byte {0} is {1} inverted", "(= {0} (bvnot {1}))", lambda x, y, n: lambda v: 255 - v),
]


def bitvector(rng: Random, names: list[str]) -> Draft | None:
    """Each step can be undone, so the last byte fixes the first."""
    start = value = sympy.Integer(rng.randrange(256))
    facts = []
    for before, after in pairwise(names):
        facts.append(rng.choice(_STEPS).of(after, before, rng.randrange(3, 256, 2)))
        value = facts[-1].meaning(value) % 256
    facts.append(Form("The byte {0} is {1}", "(= {0} (_ bv{1} 8))", operator.sub).of(names[-1], int(value)))
    code = script(names, "(_ BitVec 8)", (fact.smt for fact in facts), value_of(names[0]))
    opening = f"There are unsigned bytes {listed(names)}, which wrap at 256."
    return _draft(opening, facts, f"What is {names[0]}?", start, code)


FRAGMENTS = {
    fragment.__name__: fragment
    for fragment in (propositional, first_order, integer, real, ordering, finite_domain, bitvector)
}
