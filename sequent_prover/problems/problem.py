"""One question with a known answer."""

import hashlib
import re
from collections.abc import Iterable
from enum import StrEnum
from string import ascii_uppercase

import msgspec

LETTERS = tuple(ascii_uppercase)


class AnswerKind(StrEnum):
    LABEL = "label"
    CHOICE = "choice"
    GRID = "grid"
    ROLES = "roles"
    SET = "set"
    PATH = "path"
    NUMBER = "number"
    MATH = "math"
    TEXT = "text"


class Problem(msgspec.Struct, frozen=True, kw_only=True):
    id: str = ""
    benchmark: str = ""
    question: str
    options: tuple[str, ...] = ()
    answer: str
    """A letter for a choice, and JSON of each house's attributes for a grid."""
    kind: AnswerKind
    instruction: str = ""
    """The form that the answer should take. It is no part of what a script has to model."""
    category: str = ""
    aliases: tuple[str, ...] = ()
    """Other answers that count."""
    story: str = ""
    """A fingerprint of the passage, which other questions may share."""
    canary: bool = False
    """Its publishers ask that it be kept out of training data."""
    closed_world: bool = False
    """What cannot be derived is false."""
    reference: str = ""
    """A script that solves it, for a generated problem."""

    @property
    def key(self) -> tuple[str, str]:
        return self.benchmark, self.id

    @property
    def prompt(self) -> str:
        options = "\n".join(
            f"({letter}) {option}" for letter, option in zip(LETTERS, self.options, strict=False)
        )
        instruction = self.instruction or ("Answer with the letter of one option." if options else "")
        return "\n\n".join(filter(None, (self.question, options, instruction)))


def fingerprint(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(msgspec.json.encode(value) + b"\n")
    return digest.hexdigest()[:16]


def in_share(values: Iterable[object], share: float) -> bool:
    """True for about that share of all inputs, and the same each time for one input."""
    return int(fingerprint(values), 16) < share * 16**16


def fingerprint_problems(problems: Iterable[Problem]) -> str:
    """Of what is asked and what is right, and not of the notes beside them."""
    fields = ("id", "benchmark", "question", "options", "answer", "kind", "instruction")
    return fingerprint({name: getattr(problem, name) for name in fields} for problem in problems)


def fingerprint_text(text: str) -> str:
    """The same for two copies that differ in spacing, case or punctuation."""
    return fingerprint([re.sub(r"[^\w+*/<>=^-]+", "", text.casefold())])
