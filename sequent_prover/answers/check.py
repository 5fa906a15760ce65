"""Whether an answer is a problem's answer."""

import re
from fractions import Fraction

from sequent_prover.answers.choices import read_choice
from sequent_prover.answers.grids import read_grid
from sequent_prover.answers.labels import read_label
from sequent_prover.answers.numbers import read_number, same_number
from sequent_prover.answers.text import after_last_cue, bare, comparable
from sequent_prover.problems.problem import AnswerKind, Problem


def is_correct(problem: Problem, answer: str) -> bool:
    given, gold = _read(problem, answer), _read(problem, problem.answer)
    if isinstance(given, Fraction) and isinstance(gold, Fraction):
        return same_number(given, gold)
    return given is not None and given == gold


def stated_answer(problem: Problem, text: str) -> str | None:
    """The answer that a turn's text commits to, for an episode that never called `finish`."""
    cued = after_last_cue(text)
    if problem.kind is AnswerKind.GRID:
        candidates = [cued or text]
    elif cued is not None:
        line = cued.partition("\n")[0]
        candidates = [line, re.split(r"(?<=\.) ", line, maxsplit=1)[0]]
    elif problem.kind is AnswerKind.TEXT:
        candidates = [text] if is_correct(problem, text) else []
    else:
        candidates = [text, text.rpartition("\n")[2]]
    return next((bare(candidate) for candidate in candidates if _read(problem, candidate) is not None), None)


def _read(problem: Problem, text: str) -> object:
    match problem.kind:
        case AnswerKind.LABEL:
            return read_label(text)
        case AnswerKind.CHOICE:
            return read_choice(text, problem.options)
        case AnswerKind.NUMBER:
            return read_number(text)
        case AnswerKind.GRID:
            return read_grid(text)
        case AnswerKind.TEXT:
            return comparable(text) or None
