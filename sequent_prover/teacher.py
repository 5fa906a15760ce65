"""The scripted teacher of the `cpu` recipe. It is a program, not a language model, and knows only syllogisms.

It never sees a gold answer: it translates the question and reads real Z3's verdicts. Sometimes it
guesses, mistranslates a rule, or forgets a declaration and repairs it, so that curation has work to do.
"""

import random
import re
from collections.abc import Sequence

from sequent_prover.problems.syllogisms import Rule
from sequent_runtime.errors import UserError
from sequent_runtime.messages import Function, Message, ToolCall, ToolSpec
from sequent_runtime.models.base import Reply
from sequent_runtime.scheduling.lanes import Lane

_HABITS = {"careful": 80, "guess": 10, "mistranslate": 6, "forget": 4}
_ANSWERS = {"unsat\nsat": "True", "sat\nunsat": "False", "sat\nsat": "Uncertain"}
_RULE = re.compile(r"(Every|No) (\w+) is a (\w+)\.")
_QUESTION = re.compile(r"(\w+) is a (\w+)\. Is \1 a (\w+)\?")


class ScriptedTeacher:
    name = "scripted-teacher"
    interface = "scripted"

    def __init__(self) -> None:
        self.lanes: Sequence[Lane] = [Lane("scripted", cap=256)]

    def converse(self, tools: Sequence[ToolSpec]) -> "ScriptedTeacher":
        return self

    async def reply(self, messages: Sequence[Message], seed: int, lane: Lane) -> Reply:
        call = ToolCall(f"call_{len(messages)}_0", _next_call(messages, random.Random(seed)))
        return Reply(Message("assistant", "", tool_calls=(call,)))

    def tokens(self) -> None:
        return None


def _next_call(messages: Sequence[Message], rng: random.Random) -> Function:
    last = messages[-1]
    if last.role == "tool" and "error" not in last.content:
        return Function("finish", {"answer": _ANSWERS.get(last.content, "Uncertain")})
    (habit,) = ["careful"] if last.role == "tool" else rng.choices(list(_HABITS), list(_HABITS.values()))
    script = translate(next(message.content for message in messages if message.role == "user"), habit)
    if habit == "guess":
        return Function("finish", {"answer": rng.choice(list(_ANSWERS.values()))})
    return Function("z3_solve", {"smt_code": script})


def translate(text: str, habit: str = "careful") -> str:
    """One Boolean for each kind, which says whether the person in the question is of it."""
    rules = [Rule(subject, predicate, word == "Every") for word, subject, predicate in _RULE.findall(text)]
    if not rules or not (question := _QUESTION.search(text)):
        raise UserError(
            "the scripted teacher can only solve generated problems, such as syllogisms:train:100"
        )
    _, given, asked = question.groups()
    kinds = list(dict.fromkeys(kind for rule in rules for kind in rule[:2]))
    if habit == "mistranslate":
        rules = [rule._replace(holds=not rule.holds) for rule in rules]
    lines = [f"(declare-const {kind} Bool)" for kind in (kinds[:-1] if habit == "forget" else kinds)]
    lines += [
        f"(assert (=> {subject} {predicate if holds else f'(not {predicate})'}))"
        for subject, predicate, holds in rules
    ]
    lines += [
        f"(assert {given})",
        f"(push) (assert (not {asked})) (check-sat) (pop)",
        f"(assert {asked}) (check-sat)",
    ]
    return " ".join(lines)
