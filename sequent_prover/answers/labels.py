"""Answers from a small fixed set, such as True, False and Uncertain."""

import re
from enum import Enum

from sequent_prover.answers.text import comparable


class Label(Enum):
    TRUE = "true"
    FALSE = "false"
    UNCERTAIN = "uncertain"
    VALID = "valid"
    INVALID = "invalid"
    CONTRADICTION = "contradiction"
    SELF_CONTRADICTION = "self_contradiction"
    POSSIBLE = "possible"
    IMPOSSIBLE = "impossible"


_SPELLINGS = {
    Label.TRUE: ("yes",),
    Label.FALSE: ("no",),
    Label.UNCERTAIN: ("unknown", "undetermined", "neutral", "cannot be determined", "dk"),
    Label.VALID: ("entailed", "entailment"),
    Label.INVALID: ("not entailed", "not valid", "not entailment"),
    Label.CONTRADICTION: ("contradicted",),
    Label.SELF_CONTRADICTION: ("self contradiction", "self-contradiction"),
    Label.POSSIBLE: ("sat", "satisfiable", "consistent"),
    Label.IMPOSSIBLE: ("unsat", "unsatisfiable", "inconsistent", "not possible"),
}
_LABELS = {word: label for label, words in _SPELLINGS.items() for word in (label.value, *words)}
_EXPLAINED = re.compile(r"([a-z ]+?)\**(?:[.,:;] | [-(\N{EM DASH}\N{EN DASH}]| because )(.*)")
_RIVALS = re.compile(r"\b(?:true|false|yes|uncertain|unknown|(?:in)?valid|no(?=[.,;)]|$))\b")
_HEDGE = re.compile(r"\W*(?:or|maybe|perhaps|possibly|not)\b")


def exact_label(text: str) -> Label | None:
    return _LABELS.get(comparable(text))


def read_label(text: str) -> Label | None:
    """A label alone, or one followed by a reason that names no other."""
    if label := exact_label(text):
        return label
    explained = _EXPLAINED.match(comparable(text))
    if not explained or not (label := _LABELS.get(explained[1])) or _HEDGE.match(explained[2]):
        return None
    return label if all(_LABELS[word] is label for word in _RIVALS.findall(explained[2])) else None
