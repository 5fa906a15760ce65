"""What the rules make of an answer."""

from collections.abc import Iterable
from typing import Literal

import msgspec

CATEGORIES = ("identical", "formatting", "words", "collection", "notation", "algebra", "numeric", "symbols")
"""The ways in which a right answer can differ from its gold, slightest first: none, and TinyV's seven."""


class Verdict(msgspec.Struct, frozen=True):
    outcome: Literal["equivalent", "different", "undecided"]
    decided_by: str

    def __bool__(self) -> bool:
        return self.outcome == "equivalent"


def equivalent(category: str) -> Verdict:
    return Verdict("equivalent", category)


def different(rule: str) -> Verdict:
    return Verdict("different", rule)


def undecided(obstacle: str) -> Verdict:
    return Verdict("undecided", obstacle)


def all_of(verdicts: Iterable[Verdict], at_least: str = "formatting") -> Verdict:
    """For the parts of one answer. The category is the weightiest that any part needed."""
    doubt, category = None, at_least
    for verdict in verdicts:
        if verdict.outcome == "different":
            return verdict
        if verdict:
            category = max(category, verdict.decided_by, key=CATEGORIES.index)
        elif doubt is None:
            doubt = verdict
    return equivalent(category) if doubt is None else doubt


def any_of(verdicts: Iterable[Verdict]) -> Verdict:
    """For several readings of one answer. It is proved different only if it is so on all of them."""
    misses = []
    for verdict in verdicts:
        if verdict:
            return verdict
        misses.append(verdict)
    return min(misses, key=lambda miss: miss.outcome == "different", default=undecided("unreadable"))
