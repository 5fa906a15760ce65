"""Answers that pick one option."""

import re
from collections.abc import Sequence

from sequent_prover.answers.text import comparable
from sequent_prover.problems.problem import LETTERS

_LETTERED = re.compile(r"(?:option |choice )?[(\[]?([a-z])(?:[)\].:]+\**|$| -|(?= \())(.*)")


def read_choice(text: str, options: Sequence[str]) -> str | None:
    """The letter that a text picks: by the letter, by the option's own words, or by both if they agree."""
    said = comparable(text)
    texts = dict(zip(LETTERS, map(comparable, options), strict=False))
    if (lettered := _LETTERED.fullmatch(said)) and (letter := lettered[1].upper()) in texts:
        rest = comparable(lettered[2])
        if rest in ("", texts[letter], f"({texts[letter]})"):
            return letter
    matches = [letter for letter, option in texts.items() if option == said]
    return matches[0] if len(matches) == 1 else None
