"""Whether a check is about the problem: do the names in its assertions come from the problem's text?"""

import math
import re
from collections.abc import Iterable

from sequent_prover.evidence.checks import Check, Term
from sequent_prover.problems.problem import Problem

_SHARE = 0.25
_MOST_REQUIRED = 5  # At a plain quarter, no script for a long passage would pass.
_STEM_LETTERS = 5
_LONGEST_CHAIN = 4

_WORD = re.compile(r"[0-9]+(?:\.[0-9]+)?|[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")
_LIST_NUMBER = re.compile(r"^ *[0-9]+[.)] ", re.M)
_THOUSANDS = re.compile(r"(?<=[0-9]),(?=[0-9]{3})")
_NOT_ENTITIES = frozenset(
    """a i an am as at be by do he if in is it me my no of on or so to up us we about after all also and any
    anyone anything are been before being between both but can cannot could did does each either else every
    everyone everything except exists following for forall from given had has have her him his how into its
    many may more most much must neither none nor not one only other she should some someone something such
    than that the their them then there these they this those was were what when where whether which who
    whom whose will with would you your answer clues conclusion false premises question statement true
    uncertain unknown claim named distinct let""".split()
)


def stems(text: str) -> set[str]:
    """Content words and numbers, split at hyphens, underscores and capitals, and without their endings."""
    found = set()
    for word in set(_WORD.findall(text)):
        if word[0].isdecimal():
            found.add(word.rstrip("0").rstrip(".") if "." in word else word)
        elif (word := word.lower()) not in _NOT_ENTITIES:
            found.add(re.sub(r"(?<=...)(?:ies|ied|ing|es|ed|e|y|(?<!s)s)$", "", word)[:_STEM_LETTERS])
    return found


def statement(problem: Problem) -> str:
    text = "\n".join((problem.question, *problem.options))
    return _THOUSANDS.sub("", _LIST_NUMBER.sub("", text))


def entities(problem: Problem) -> set[str]:
    return stems(statement(problem))


def content_words(text: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(text)} - _NOT_ENTITIES


def required(wanted: set[str]) -> int:
    return min(math.ceil(len(wanted) * _SHARE), _MOST_REQUIRED)


def grounding_fault(check: Check, wanted: set[str]) -> str | None:
    terms = (*check.premises, *check.claim, *check.queries)
    if not any(term not in (("true",), ("false",)) for term in terms):
        return "it asserts nothing"
    found, needed = len(wanted & mentioned(check, terms)), required(wanted)
    if found < needed:
        return f"its assertions use {found} of the problem's words and numbers, and {needed} are needed"
    if wanted and not check.printed and not _is_connected(check, wanted):
        return "its claim has nothing to do with the assertions that use the problem's words"
    return None


def mentioned(check: Check, terms: Iterable[Term]) -> set[str]:
    """The stems of what the terms use, through the check's definitions too."""
    return stems(" ".join(_used(check, terms)))


def _used(check: Check, terms: Iterable[Term]) -> set[str]:
    bodies = {term[2]: term[3:] for term in check.definitions if term[1].startswith("define-")}
    used = _symbols(terms)
    pending = list(used)
    while pending and bodies:
        fresh = _symbols([bodies.pop(pending.pop(), ())]) - used
        used |= fresh
        pending += fresh
    return used


def _is_connected(check: Check, wanted: set[str]) -> bool:
    """Whether the claim reaches a word of the problem's through the names that it shares with premises."""
    if wanted & mentioned(check, check.claim):
        return True
    names, reached = {term[2] for term in check.definitions}, _used(check, check.claim)
    apart = [_used(check, [term]) for term in check.premises]
    for _ in range(_LONGEST_CHAIN):
        reached = reached.union(*(symbols for symbols in apart if symbols & reached & names))
    return bool(wanted & stems(" ".join(reached)))


def _symbols(terms: Iterable[tuple[str, ...]]) -> set[str]:
    # What follows a keyword is a label, and no more asserted than a comment is.
    return {
        token for term in terms for before, token in zip(("", *term), term, strict=False) if before[:1] != ":"
    }
