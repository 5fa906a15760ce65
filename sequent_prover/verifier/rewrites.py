"""Other ways to write a gold answer, and near misses. They are guesses until `dataset` has rechecked them."""

import random
import re
from collections.abc import Iterator
from fractions import Fraction

from sequent_prover.answers.numbers import read_number

_RESPELLINGS = [
    (r"\\frac\{([^{}]+)\}\{([^{}]+)\}", r"((\1)/(\2))"),
    (r"\\frac", r"\\dfrac"),
    (r"\\sqrt\{([^{}]+)\}", r"(\1)^{1/2}"),
    (r"\\pi", "π"),
    (r"\^\{?\\circ\}?", " degrees"),
    (r"^\(([^()]*)\)$", r"\\left( \1 \\right)"),
    (r"^([^-+=,()]+)\+([^-+=,()]+)$", r"\2 + \1"),
    (r"^[a-z](?:\([a-z]\))? ?= ?([^=]*)$", r"\1"),
]


def rewrites(gold: str) -> Iterator[str]:
    gold = gold.replace("$", "").strip()
    yield f"The answer is ${gold}$."
    if (value := read_number(gold)) is not None:
        yield from _number_forms(value)
    yield from (
        new for pattern, replacement in _RESPELLINGS if (new := re.sub(pattern, replacement, gold)) != gold
    )
    if value is None and len(items := _items(gold)) > 1:
        yield " and ".join(items[::-1])
        yield f"\\{{{', '.join(items)}\\}}"


def near_misses(gold: str, rng: random.Random) -> Iterator[str]:
    """Written in the same forms as the rewrites, so that the form gives no label away."""
    gold = gold.replace("$", "").strip()
    edits = [gold.removeprefix("-") if gold.startswith("-") else f"-{gold}"]
    for digit in rng.sample(found := list(re.finditer(r"\d", gold)), min(2, len(found))):
        edits.append(
            f"{gold[: digit.start()]}{(int(digit[0]) + rng.randint(1, 8) - 1) % 9 + 1}{gold[digit.end() :]}"
        )
    if read_number(gold) is None and len(items := _items(gold)) > 1:
        edits.append(", ".join(items[1:]))
    for edit in edits:
        yield from rng.sample(forms := [edit, *rewrites(edit)], min(2, len(forms)))
    yield f"{gold} or {edits[-1]}"


def _number_forms(value: Fraction) -> Iterator[str]:
    yield f"x = {value}"
    yield f"\\frac{{{2 * value.numerator}}}{{{2 * value.denominator}}}"
    if value.denominator == 1:
        yield from (f"{value.numerator:,}.0", f"{value} in total")
    elif abs(value) < 10**9:
        yield f"{float(value):.6g}"


def _items(text: str) -> list[str]:
    return [item.strip() for item in re.split(r",(?![^(\[]*[)\]])", text)]
