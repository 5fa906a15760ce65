"""Answers in words alone, where one is a sentence and the other is its point."""

import re

from sequent_prover.answers.math.notation import normalise
from sequent_prover.answers.math.prose import FILLER, LOADED
from sequent_prover.answers.text import phrase

_VERB = r"(?:will|can|should|must|always|has|wins?|is|was|gets?)"
_TURNS_IT_ROUND = {
    "or",
    "and",
    "but",
    "lose",
    "loses",
    "lost",
    "fail",
    "fails",
    "wont",
    "cant",
    "isnt",
    "doesnt",
}
_SAYS_NOTHING = {"any", "all", "every", "number", "integer", "must", "it"}


def says(gold: str, answer: str, question: str) -> bool:
    short, long = sorted((phrase(re.sub("[«»]", "", normalise(text))) for text in (gold, answer)), key=len)
    if not re.search("[a-z]{3}", short) or re.search(r"[\\^=+*/<>]", short):
        return False
    if short == long:
        return True
    before, found, after = f" {long} ".partition(f" {short} ")
    rest = set(f"{before} {after}".split())
    if not found or rest & (LOADED - _SAYS_NOTHING | _TURNS_IT_ROUND):
        return False
    is_predicate = not after and re.search(r" (?:is|are|was|were)(?: an?| the)?$", before)
    is_subject = not before and re.match(_VERB + r"\b", after)
    # Or all that it adds to the question's own words is the short one.
    asked = {word.removesuffix("s") for word in phrase(question).split()}
    new = {word.removesuffix("s") for word in set(long.split()) - FILLER - _SAYS_NOTHING} - asked
    return bool(
        is_predicate or is_subject or (new and new <= {word.removesuffix("s") for word in short.split()})
    )
