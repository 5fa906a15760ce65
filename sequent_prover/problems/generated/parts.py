"""What the generators share: made-up names, and scripts in a few fixed shapes."""

import random
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

LABELS = ("True", "False", "Uncertain")

_ONSETS = [*"bdfgjklmnprstvz", "bl", "cr", "gr", "sn", "tr"]
_CODAS = ["lb", "lk", "nd", "rb", "rg", "rp", "sk", "sp", "ft", "lm"]
_ALL_WORDS = ["".join(sounds) for sounds in product(_ONSETS, "aeiou", _CODAS)]
_SHUFFLED = random.Random(0).sample(_ALL_WORDS, len(_ALL_WORDS))
WORDS = {"test": _SHUFFLED[:150], "train": _SHUFFLED[150:]}


class Draft(NamedTuple):
    question: str
    answer: str
    script: str
    options: tuple[str, ...] = ()


def script(names: Iterable[str], sort: str, premises: Iterable[str], checks: str) -> str:
    """On one line, since every token costs a small student time."""
    declarations = (f"(declare-const {name} {sort})" for name in names)
    return " ".join([*declarations, *(f"(assert {premise})" for premise in premises), checks])


def both_ways(claim: str) -> str:
    return f"(push) (assert (not {claim})) (check-sat) (pop) (assert {claim}) (check-sat)"


def value_of(name: str) -> str:
    return f"(check-sat) (get-value ({name}))"


def label(can_hold: object, can_fail: object) -> str | None:
    """None if the premises contradict each other."""
    return "Uncertain" if can_hold and can_fail else "True" if can_hold else "False" if can_fail else None


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"
