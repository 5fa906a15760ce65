"""A user's own problems. The kind of each answer is read from the answer itself."""

import ast
import re
from collections.abc import Sequence

import msgspec

from sequent_prover.answers.rules import kind_of
from sequent_prover.answers.text import comparable
from sequent_prover.files import Row
from sequent_prover.problems.problem import LETTERS, AnswerKind, Problem
from sequent_prover.problems.sources import Columns


def read_own(row: Row, columns: Columns) -> Problem:
    question = row.text(columns.question)
    options = _options(row, columns.options or "options") if columns.options or row.has("options") else ()
    gold = row.require(columns.answer)
    answer = msgspec.json.encode(gold).decode() if isinstance(gold, dict | list) else row.text(columns.answer)
    answer = answer.rpartition("\n#### ")[2]  # A worked solution, in GSM8K's manner.
    return Problem(
        id=row.text(columns.id or "id") if columns.id or row.has("id") else "",
        question=question,
        options=options,
        answer=_letter(row, answer, options) if options else answer,
        kind=AnswerKind.CHOICE if options else kind_of(answer),
        canary=str(row.get("canary") or "").lower() not in ("", "false"),
    )


def _options(row: Row, name: str) -> tuple[str, ...]:
    value = row.require(name)
    if isinstance(value, str):
        value = _list_in_cell(value)
    if isinstance(value, dict) and [str(key).upper() for key in value] == list(LETTERS[: len(value)]):
        value = list(value.values())
    if not isinstance(value, list) or not 2 <= len(value) <= len(LETTERS):
        raise row.error(
            f'{name!r} should be a list of 2 to {len(LETTERS)} options, such as ["red", "blue"] or red|blue'
        )
    return unlettered(row.texts(name, value))


def unlettered(options: Sequence[str], mark: str = r"[).:]") -> tuple[str, ...]:
    """If every option opens with a letter of its own: the options without them, in their order."""
    found = [re.fullmatch(rf"\(?([A-Z]){mark}\s*(.*)", option, re.I | re.S) for option in options]
    lettered = {each[1].upper(): each[2] for each in found if each and each[2]}
    letters = LETTERS[: len(options)]
    return tuple(map(lettered.__getitem__, letters)) if set(lettered) == set(letters) else tuple(options)


def _list_in_cell(cell: str) -> object:
    if not cell.startswith(("[", "{")):
        return cell.split("\n" if "\n" in cell else "|")
    try:
        return msgspec.json.decode(cell)
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass
    try:
        # pandas writes a list as Python does. NumPy leaves out the commas, and Python would join its strings.
        return None if re.search(r"""['"]\s+['"]""", cell) else ast.literal_eval(cell)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _letter(row: Row, answer: str, options: tuple[str, ...]) -> str:
    bare = answer.strip("(). ").upper()
    readings = {
        letter
        for letter, option in zip(LETTERS, options, strict=False)
        if bare == letter
        or comparable(answer)
        in map(comparable, (option, f"{letter}) {option}", f"({letter}) {option}", f"{letter}. {option}"))
    }
    if len(readings) > 1:
        either = " or ".join(sorted(readings))
        raise row.error(f"the answer {answer!r} could be option {either}. Write it as '(letter) text'")
    if not readings:
        hint = " (a position could count from 0 or from 1)" if answer.isdecimal() else ""
        raise row.error(f"the answer {answer!r} is neither the letter nor the text of an option{hint}")
    return readings.pop()
