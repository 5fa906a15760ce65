"""Generated syllogisms over made-up words, balanced over True, False and Uncertain.

The `train` and `test` splits share no word and no name.
"""

import random
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from sequent_prover.problems.generated.parts import LABELS, WORDS, both_ways, label, script
from sequent_prover.problems.problem import AnswerKind, Problem

_NAMES = {
    "train": ["Ann", "Ben", "Carl", "Dora", "Eve", "Fred", "Gus", "Ida", "Jo", "Kim", "Leo", "Max"],
    "test": ["Nina", "Omar", "Pia", "Rex", "Sue", "Tom"],
}


class Rule(NamedTuple):
    subject: str
    predicate: str
    holds: bool

    def __str__(self) -> str:
        return f"{'Every' if self.holds else 'No'} {self.subject} is a {self.predicate}."


def generate(split: str, count: int) -> Iterator[Problem]:
    rng = random.Random(split)
    for number in range(count):
        wanted, answer = LABELS[number % len(LABELS)], None
        while answer != wanted:
            kinds = rng.sample(WORDS[split], 4)
            rules = _rules(rng, kinds)
            given, asked = rng.sample(kinds, 2)
            answer = _answer(kinds, rules, given, asked)
        name = rng.choice(_NAMES[split])
        yield Problem(
            id=f"{split}-{number}",
            benchmark="syllogisms",
            question=f"{' '.join(map(str, rules))} {name} is a {given}. Is {name} a {asked}?",
            answer=wanted,
            kind=AnswerKind.LABEL,
            instruction="True, False or Uncertain?",
            category="generated",
            reference=reference(rules, given, asked),
        )


def reference(rules: list[Rule], given: str, asked: str) -> str:
    """One Boolean for each kind, which says whether the person in the question is of it."""
    kinds = dict.fromkeys(kind for rule in rules for kind in rule[:2])
    premises = [f"(=> {subject} {kind if holds else f'(not {kind})'})" for subject, kind, holds in rules]
    return script(kinds, "Bool", [*premises, given], both_ways(asked))


def _rules(rng: random.Random, kinds: list[str]) -> list[Rule]:
    """Three rules that join four kinds, in any order and direction."""
    links = [rng.sample([rng.choice(kinds[:index]), kinds[index]], 2) for index in range(1, len(kinds))]
    rng.shuffle(links)
    return [Rule(subject, predicate, rng.random() < 0.7) for subject, predicate in links]


def _answer(kinds: list[str], rules: list[Rule], given: str, asked: str) -> str | None:
    """By truth table, so that the answer owes nothing to Z3. None if the premises contradict each other."""
    worlds = (dict(zip(kinds, values, strict=True)) for values in product((False, True), repeat=len(kinds)))
    possible = {
        world[asked]
        for world in worlds
        if world[given] and all(world[rule.predicate] == rule.holds for rule in rules if world[rule.subject])
    }
    return label(True in possible, False in possible)
