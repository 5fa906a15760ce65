"""Generated problems: balanced over answers, split by name and by structure, and confirmed by Z3."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction

from sequent_prover.answers.numbers import read_number
from sequent_prover.problems.generated import syllogisms
from sequent_prover.problems.generated.parts import LABELS, WORDS, Draft
from sequent_prover.problems.problem import LETTERS, AnswerKind, Problem, fingerprint
from sequent_runtime.errors import UserError
from sequent_runtime.solver.context import Context

_SPEC = re.compile(r"(?:generated:(\w+)|syllogisms):(train|test):([1-9][0-9]{0,5})(?::([1-5]))?")
_USUAL_DIFFICULTY = 2
_BANDS = 10
_VERDICTS = {"unsat sat": "True", "sat unsat": "False", "sat sat": "Uncertain"}


def generate(source: str) -> Iterator[Problem]:
    if not (spec := _SPEC.fullmatch(source)):
        raise UserError(
            f"{source}: expected generated:FRAGMENT:SPLIT:COUNT[:DIFFICULTY] or syllogisms:SPLIT:COUNT. "
            "The split is train or test, the count under a million, and the difficulty 1 to 5"
        )
    fragment, split, count = spec[1], spec[2], int(spec[3])
    if not fragment:
        yield from syllogisms.generate(split, count)
        return
    difficulty = int(spec[4] or _USUAL_DIFFICULTY)
    with closing(Context()) as z3:  # These scripts are our own, so they need no sandbox.
        for number, draft in zip(range(count), _balanced(fragment, split, difficulty), strict=False):
            output, _ = z3.run(f"(push) {draft.script} (pop)".encode())
            if read_output(output.decode(), bool(draft.options)) != draft.answer:
                raise AssertionError(f"Z3 does not confirm {draft}: {output!r}")
            is_label = draft.answer in LABELS
            yield Problem(
                id=f"{split}-{difficulty}-{number}",
                benchmark=fragment,
                category="generated",
                question=draft.question,
                options=draft.options,
                answer=draft.answer,
                kind=AnswerKind.CHOICE
                if draft.options
                else AnswerKind.LABEL
                if is_label
                else AnswerKind.NUMBER,
                instruction="True, False or Uncertain?" if is_label else "",
                reference=draft.script,
            )


def read_output(output: str, has_options: bool) -> str | None:
    """The answer that a reference script's output gives."""
    words = re.findall(r"[^\s()]+", output)
    if has_options:
        return LETTERS[words.index("sat")] if words.count("sat") == 1 else None
    if len(words) < 3 or words[0] != "sat":
        return _VERDICTS.get(" ".join(words))
    if words[2].startswith("#x"):
        return str(int(words[2][2:], 16))
    value = read_number("/".join(word for word in words[2:] if word not in "-/"))
    return None if value is None else str(-value if "-" in words else value)


def structure(question: str) -> str:
    """A problem without its names and numbers: which statements join which things, and what is asked."""
    known = {*WORDS["train"], *WORDS["test"]}
    things: dict[str, str] = {}
    words = re.findall(r"[A-Za-z]+", question)
    return " ".join(things.setdefault(word, str(len(things))) if word in known else word for word in words)


def _balanced(fragment: str, split: str, difficulty: int) -> Iterator[Draft]:
    """No answer, or for numbers no last digit, gets more than one ahead of the others."""
    from sequent_prover.problems.generated.fragments import FRAGMENTS

    if fragment not in FRAGMENTS:
        raise UserError(f"there is no fragment {fragment!r}, only {', '.join(FRAGMENTS)}")
    rng, seen = random.Random(f"{fragment}/{split}/{difficulty}"), set()
    waiting: dict[object, list[Draft]] = {}
    given: Counter[object] = Counter()
    while True:
        draft = FRAGMENTS[fragment](rng, rng.sample(WORDS[split], difficulty + 2))
        if not draft or draft.question in seen:
            continue
        if (int(fingerprint([structure(draft.question)]), 16) % 4 == 0) != (split == "test"):
            continue
        seen.add(draft.question)
        named = draft.options or draft.answer in LABELS
        waiting.setdefault(draft.answer if named else Fraction(draft.answer).numerator % _BANDS, []).append(
            draft
        )
        bands = LETTERS[: len(draft.options)] or (LABELS if named else range(_BANDS))
        while waiting.get(band := min(bands, key=given.__getitem__)):
            given[band] += 1
            yield waiting[band].pop(0)
