"""Seeded SMT-LIB scripts in the styles that an agent writes. They are generated, not model-written."""

import random
from collections.abc import Callable
from itertools import combinations, product


def _quantifiers(rng: random.Random) -> list[str]:
    kinds, people = [f"kind{i}" for i in range(rng.randint(4, 9))], ["ann", "bo", "cy"]

    def literal(subject: str) -> str:
        atom = f"({rng.choice(kinds)} {subject})"
        return f"(not {atom})" if rng.random() < 0.3 else atom

    def premise() -> str:
        return rng.choice(
            [
                f"(forall ((x Person)) (=> {literal('x')} {literal('x')}))",
                f"(forall ((x Person)) (=> (and {literal('x')} {literal('x')}) {literal('x')}))",
                f"(exists ((x Person)) (and {literal('x')} {literal('x')}))",
                f"(forall ((x Person) (y Person)) (=> (and (knows x y) {literal('x')}) {literal('y')}))",
                f"(knows {rng.choice(people)} {rng.choice(people)})",
                literal(rng.choice(people)),
            ]
        )

    return [
        "(declare-sort Person 0)",
        "(declare-fun knows (Person Person) Bool)",
        *(f"(declare-fun {kind} (Person) Bool)" for kind in kinds),
        *_constants(people, "Person"),
        *(f"(assert {premise()})" for _ in range(rng.randint(5, 10))),
        f"(assert (! (not {literal('ann')}) :named claim))",
        "(check-sat)",
    ]


def _ordering_rule(rng: random.Random, names: list[str]) -> str:
    a, b = rng.sample(names, 2)
    return rng.choice([f"(< {a} {b})", f"(= (+ {a} 1) {b})", f"(not (= {a} {rng.randint(1, len(names))}))"])


def _permutation(names: list[str]) -> list[str]:
    bounds = (f"(assert (and (>= {name} 1) (<= {name} {len(names)})))" for name in names)
    return [*_constants(names, "Int"), *bounds, f"(assert (distinct {' '.join(names)}))"]


def _options(rng: random.Random) -> list[str]:
    names = [f"talk{i}" for i in range(rng.randint(5, 7))]
    return [
        *_permutation(names),
        *(f"(assert {_ordering_rule(rng, names)})" for _ in range(4)),
        *(f"(push) (assert {_ordering_rule(rng, names)}) (check-sat) (pop)" for _ in range(5)),
    ]


def _datatypes(rng: random.Random) -> list[str]:
    staff, zones = (
        [f"rep{i}" for i in range(rng.randint(4, 8))],
        ["north", "south", "east", "west"][: rng.randint(2, 4)],
    )

    def placed() -> str:
        return f"(= (zone {rng.choice(staff)}) {rng.choice(zones)})"

    return [
        f"(declare-datatypes ((Rep 0) (Zone 0)) ({_constructors(staff)} {_constructors(zones)}))",
        "(declare-fun zone (Rep) Zone)",
        *(f"(assert ({rng.choice(['=>', 'or', 'xor'])} {placed()} {placed()}))" for _ in range(9)),
        "(check-sat)",
        f"(get-value ({' '.join(f'(zone {name})' for name in staff)}))",
    ]


def _grids(rng: random.Random) -> list[str]:
    houses = rng.randint(3, 5)
    rows = [
        [f"{trait}{i}" for i in range(houses)]
        for trait in ["name", "pet", "drink", "job"][: rng.randint(2, 4)]
    ]
    house = {
        name: place
        for row in rows
        for name, place in zip(row, rng.sample(range(houses), houses), strict=True)
    }
    clues = [
        f"(= {a} {b})"
        if house[a] == house[b]
        else f"(= (+ {a} 1) {b})"
        if house[a] + 1 == house[b]
        else f"(< {a} {b})"
        for a, b in product(house, house)
        if a != b and house[a] <= house[b]
    ]
    return [
        *(line for row in rows for line in _permutation(row)),
        *(f"(assert {clue})" for clue in rng.sample(clues, len(house))),
        "(check-sat)",
        "(get-model)",
    ]


def _arithmetic(rng: random.Random) -> list[str]:
    names, sort = [f"x{i}" for i in range(rng.randint(2, 5))], rng.choice(["Int", "Real"])

    def constraint() -> str:
        total = " ".join(f"(* {rng.randint(1, 9)} {name})" for name in rng.sample(names, 2))
        return f"({rng.choice(['=', '<=', '>='])} (+ {total}) {rng.randint(10, 99)})"

    return [
        rng.choice(["(set-logic ALL)", f"(set-logic QF_L{sort[0]}A)", "(set-option :produce-models true)"]),
        *_constants(names, sort),
        *(f"(assert (>= {name} 0))" for name in names),
        *(f"(assert {constraint()})" for _ in names),
        "(check-sat)",
        "(get-model)",
    ]


def _bitvectors(rng: random.Random) -> list[str]:
    bits = rng.choice([8, 16])

    def term() -> str:
        operator = rng.choice(["bvand", "bvor", "bvxor", "bvadd", "bvsub", "bvshl"])
        return (
            f"({operator} {rng.choice('abc')} {rng.choice([*'abc', f'(_ bv{rng.randrange(256)} {bits})'])})"
        )

    return [
        "(set-logic QF_BV)",
        *_constants(list("abc"), f"(_ BitVec {bits})"),
        *(f"(assert ({rng.choice(['=', 'bvult', 'distinct'])} {term()} {term()}))" for _ in range(3)),
        "(check-sat)",
        "(get-model)",
    ]


def _strings(rng: random.Random) -> list[str]:
    def constraint() -> str:
        word = '"' + "".join(rng.choices("abc-@", k=rng.randint(1, 3))) + '"'
        return rng.choice(
            [
                f"(str.prefixof {word} s)",
                f"(str.suffixof {word} s)",
                f"(str.contains s {word})",
                f"(not (str.contains s {word}))",
                f"(<= (str.len s) {rng.randint(2, 12)})",
                '(str.in_re s (re.+ (re.range "a" "z")))',
            ]
        )

    return [
        "(declare-const s String)",
        *(f"(assert {constraint()})" for _ in range(3)),
        "(check-sat)",
        "(get-model)",
    ]


def _constants(names: list[str], sort: str) -> list[str]:
    return [f"(declare-const {name} {sort})" for name in names]


def _constructors(names: list[str]) -> str:
    return "(" + " ".join(f"({name})" for name in names) + ")"


FAMILIES: dict[str, Callable[[random.Random], list[str]]] = {
    "quantifiers": _quantifiers,
    "options": _options,
    "datatypes": _datatypes,
    "grids": _grids,
    "arithmetic": _arithmetic,
    "bitvectors": _bitvectors,
    "strings": _strings,
}


def generate(family: str, count: int, seed: int = 0) -> list[str]:
    rng = random.Random(f"{family}/{seed}")
    return ["\n".join(FAMILIES[family](rng)) + "\n" for _ in range(count)]


def pigeons(holes: int) -> str:
    """Unsat, and exponentially hard: at 14 holes it outlasts the limits that tests and benchmarks set."""
    seats = [[f"p{pigeon}_{hole}" for hole in range(holes)] for pigeon in range(holes + 1)]
    lines = [f"(declare-const {seat} Bool)" for row in seats for seat in row]
    lines += [f"(assert (or {' '.join(row)}))" for row in seats]
    for column in zip(*seats, strict=True):
        lines += [f"(assert (not (and {a} {b})))" for a, b in combinations(column, 2)]
    return "\n".join([*lines, "(check-sat)"])
