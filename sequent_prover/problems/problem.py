"""One question with a known answer."""

import hashlib
from collections.abc import Iterable
from enum import StrEnum
from string import ascii_uppercase

import msgspec

LETTERS = tuple(ascii_uppercase)


class AnswerKind(StrEnum):
    LABEL = "label"
    CHOICE = "choice"
    GRID = "grid"
    NUMBER = "number"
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
