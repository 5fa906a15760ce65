"""The scripted teacher of the CPU recipes. It is a program, not a language model.

It sends a generated problem's reference script, and answers from what real Z3 prints. Sometimes it
guesses, leaves out a premise, or forgets a declaration and repairs it, so that curation has work to do.
"""

import random
import re
from collections.abc import Sequence

from sequent_prover.problems.generated.generate import read_output
from sequent_prover.problems.generated.parts import LABELS
from sequent_prover.problems.problem import LETTERS, AnswerKind, Problem
from sequent_runtime.errors import UserError
from sequent_runtime.messages import Function, Message, ToolCall, ToolSpec
from sequent_runtime.models.base import Reply
from sequent_runtime.scheduling.lanes import Lane

_HABITS = {"careful": 80, "guess": 10, "mistranslate": 6, "forget": 4}


class ScriptedTeacher:
    name = "scripted-teacher"
    interface = "scripted"

    def __init__(self, problems: Sequence[Problem]) -> None:
        if not all(problem.reference for problem in problems):
            raise UserError(
                "the scripted teacher can only solve generated problems, such as syllogisms:train:100"
            )
        self._problems = {problem.prompt: problem for problem in problems}
        self.lanes: Sequence[Lane] = [Lane("scripted", cap=256)]

    def converse(self, tools: Sequence[ToolSpec]) -> "ScriptedTeacher":
        if not tools:
            raise UserError("the scripted teacher needs the solver")
        return self

    async def reply(self, messages: Sequence[Message], seed: int, lane: Lane) -> Reply:
        problem = self._problems[next(message.content for message in messages if message.role == "user")]
        call = ToolCall(f"call_{len(messages)}_0", _next_call(problem, messages[-1], random.Random(seed)))
        return Reply(Message("assistant", "", tool_calls=(call,)))

    def tokens(self) -> None:
        return None


def _next_call(problem: Problem, last: Message, rng: random.Random) -> Function:
    guesses = LETTERS[: len(problem.options)] or (
        LABELS if problem.kind is AnswerKind.LABEL else "0123456789"
    )
    if last.role == "tool" and "error" not in last.content:
        return Function("finish", {"answer": read_output(last.content, bool(problem.options)) or guesses[-1]})
    (habit,) = ["careful"] if last.role == "tool" else rng.choices(list(_HABITS), list(_HABITS.values()))
    if habit == "guess":
        return Function("finish", {"answer": rng.choice(guesses)})
    commands = re.split(r" (?=\((?:declare-|assert |push|check-sat))", problem.reference)
    declared = sum(command.startswith("(declare-") for command in commands)
    if habit != "careful":
        del commands[declared - 1 if habit == "forget" else declared + rng.randrange(2)]
    return Function("z3_solve", {"smt_code": " ".join(commands)})
