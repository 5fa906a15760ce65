"""Answers that name several things: a set, a path, or a role for each person."""

import re

from sequent_prover.answers.text import bare, phrase

_NOTHING = {"none", "nothing", "no block", "empty", ""}
_COMPASS = {"north": "n", "south": "s", "east": "e", "west": "w"}
_ROLE = re.compile(r"\b(knight|knave)s?\b", re.I)
_NOT_NAMES = {"is", "are", "a", "an", "and", "the", "both", "all", "while", "but"}


def read_list(text: str) -> tuple[str, ...]:
    parts = re.split(r"[,;\n]|\b(?:and|then)\b|->", bare(text).strip("[]{}"))
    names = (phrase(part).removeprefix("block ") for part in parts)
    return tuple(_COMPASS.get(name, name) for name in names if name not in _NOTHING)


def read_roles(text: str) -> dict[str, str] | None:
    """From "Ann is a knight", "Ann and Bo are knaves", "Knights: Ann" or JSON. None if it gives two roles."""
    pieces = _ROLE.split(bare(text))
    groups = [
        [name for name in re.findall(r"[^\W\d_]+", piece.casefold()) if name not in _NOT_NAMES]
        for piece in pieces[::2]
    ]
    if groups[0] and groups[-1]:
        return None
    roles: dict[str, str] = {}
    for names, role in zip(
        groups if groups[0] else groups[1:], map(str.casefold, pieces[1::2]), strict=False
    ):
        for name in names:
            if name != "none" and roles.setdefault(name, role) != role:
                return None
    return roles or None
