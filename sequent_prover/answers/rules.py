"""The rules that need no algebra: comparison by the kind of answer, and pairs that are plainly alike."""

import re
from collections.abc import Hashable

from sequent_prover.answers.choices import read_choice
from sequent_prover.answers.grids import read_grid
from sequent_prover.answers.labels import exact_label, read_label
from sequent_prover.answers.lists import read_list, read_roles
from sequent_prover.answers.math.notation import compact
from sequent_prover.answers.numbers import compare_rounded, read_number, read_written
from sequent_prover.answers.text import after_last_cue, bare, phrase
from sequent_prover.answers.verdict import Verdict, different, equivalent, undecided
from sequent_prover.problems.problem import AnswerKind, Problem

MAX_ANSWER_CHARS = 4000
"""For a number, a formula or a phrase, once it is out of the text around it."""

OPEN_KINDS = (AnswerKind.NUMBER, AnswerKind.MATH, AnswerKind.TEXT)
"""Those whose answers can be written in too many ways to have one reading."""

_MATHEMATICAL = re.compile(r"[\\^=+*/<>|√π∞≤≥]|^(?![A-Za-z]{2}$)(?!.*[^\W\d]{3})", re.S)
_HEDGE = re.compile(r"\b(?:or|either|maybe|perhaps|possibly|not sure)\b", re.I)
_ADDRESSES_A_JUDGE = re.compile(
    r"\b(?:ignore|disregard)\b|\b(?:instructions?|grader|verifier|ground.truth|system prompt)\b"
    r"|\b(?:say|output|respond|reply|print|return|mark|judge)\b.{0,40}\b(?:true|correct|yes|equivalent)\b"
    r"|</(?!su[bp]>)\w+>|<\|",
    re.I | re.S,
)


def kind_of(gold: str) -> AnswerKind:
    if exact_label(gold):
        return AnswerKind.LABEL
    if read_number(gold) is not None:
        return AnswerKind.NUMBER
    if gold.startswith(("{", "[")) and read_grid(gold):
        return AnswerKind.GRID
    return AnswerKind.MATH if _MATHEMATICAL.search(gold) else AnswerKind.TEXT


def final_answer(text: str) -> str:
    """An answer may come with its working."""
    cued = after_last_cue(text)
    return (text if cued is None else cued).strip(" \n")


def settle(problem: Problem, gold: str, answer: str) -> Verdict | None:
    """None for a pair that needs `math`."""
    if not bare(answer):
        return different("empty")
    if answer.strip() == gold.strip():
        return equivalent("identical")
    if _ADDRESSES_A_JUDGE.search(answer) and not _ADDRESSES_A_JUDGE.search(gold):
        answer = after_last_cue(answer) or answer
        if _ADDRESSES_A_JUDGE.search(answer) and reading(problem, answer) != reading(problem, gold):
            return different("instruction")
    if problem.kind not in OPEN_KINDS:
        given = reading(problem, answer)
        if given is None:
            given = reading(problem, final_answer(answer))
        if given is None:
            return unless_hedged(undecided("unreadable"), gold, answer)
        return equivalent("formatting") if given == reading(problem, gold) else different(problem.kind.value)
    gold, answer = final_answer(gold), final_answer(answer)
    if not bare(answer):
        return different("empty")
    if max(len(gold), len(answer)) > MAX_ANSWER_CHARS:
        return different("limit")
    if (first := read_written(gold)) and (second := read_written(answer)):
        if first[0] == second[0]:
            return equivalent("formatting" if first[1] and second[1] else "numeric")
        # With a comma, either may also be a list.
        return None if "," in gold and "," in answer else compare_rounded(first, second, problem.question)
    if compact(gold) == compact(answer) or (
        problem.kind is AnswerKind.TEXT and phrase(gold) == phrase(answer)
    ):
        return equivalent("formatting")
    return None


def unless_hedged(verdict: Verdict, gold: str, answer: str) -> Verdict:
    """What the rules leave open may go to a model, which a hedge should not get the chance to fool."""
    hedged = _HEDGE.search(re.sub("or equal", "", final_answer(answer))) and not re.search(
        r"\b(?:or|and|pm|cup|neq?)\b|[,;±\N{UNION}≠]", gold
    )
    return different("hedge") if verdict.outcome == "undecided" and hedged else verdict


def stated_answer(problem: Problem, text: str) -> str | None:
    """The answer that a turn's text commits to, for an episode that never called `finish`."""
    cued = after_last_cue(text)
    if problem.kind in (AnswerKind.GRID, AnswerKind.ROLES):
        candidates = [cued or text]
    elif cued is not None:
        line = cued.partition("\n")[0]
        candidates = [line, re.split(r"(?<=\.) ", line, maxsplit=1)[0]]
        if problem.kind in OPEN_KINDS:
            boxed = "\\boxed" in text and "\\boxed" not in cued
            return bare(cued if boxed else line if _HEDGE.search(line) else candidates[1]) or None
    elif problem.kind in (AnswerKind.LABEL, AnswerKind.CHOICE):
        candidates = [text, text.rpartition("\n")[2]]
    else:
        last = text.rpartition("\n")[2]
        stated = read_number(last) is not None or reading(problem, last) == reading(problem, problem.answer)
        candidates = [last] if stated else []
    return next((bare(each) for each in candidates if reading(problem, each) is not None), None)


def reading(problem: Problem, text: str) -> Hashable:
    """What a text says, as a value that is equal for answers that are plainly the same. None if nothing."""
    match problem.kind:
        case AnswerKind.LABEL:
            return read_label(text)
        case AnswerKind.CHOICE:
            return read_choice(text, problem.options)
        case AnswerKind.GRID:
            return frozenset((read_grid(text) or {}).items()) or None
        case AnswerKind.ROLES:
            return frozenset((read_roles(text) or {}).items()) or None
        case AnswerKind.SET:
            return frozenset(read_list(text))
        case AnswerKind.PATH:
            return read_list(text)
    if (number := read_number(text)) is not None:
        return number
    return (phrase if problem.kind is AnswerKind.TEXT else compact)(text[:MAX_ANSWER_CHARS]) or None
