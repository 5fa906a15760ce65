"""The scripted episode: three solver calls with 8 kB of reasoning each, then an answer."""

import asyncio
import random
from functools import cache
from pathlib import Path

from sequent_bench.scripted_server import Prompt, ScriptedServer, call_text
from sequent_prover.problems.problem import AnswerKind, Problem

CALLS = 3

_FINISH = "Call finish."
_CRATES = 35
_THOUGHT = 'Let each "crate" be a number; then for every crate, the weight implies the claim.\nCheck it. '
REASONING = (_THOUGHT * 100)[:7700]


def problem(number: int, *, graded: bool) -> Problem:
    """Not `graded`, the episode ends in plain text, as other runtimes expect."""
    question = (
        f"Problem {number}. "
        + "Each crate has a weight over its number. " * 10
        + "The last crate has weight."
    )
    return Problem(id=str(number), question=question + _FINISH * graded, answer="True", kind=AnswerKind.LABEL)


def write(prompt: Prompt) -> str:
    return _turn(len(prompt.results), _FINISH in prompt.question)


@cache
def _turn(turn: int, graded: bool) -> str:
    lines = [
        f"(declare-const last_crate_weight{i} Int)\n(assert (> last_crate_weight{i} {i + turn}))"
        for i in range(_CRATES)
    ]
    script = "\n".join([*lines, f"(assert (not (> last_crate_weight{_CRATES - 1} 0)))", "(check-sat)"])
    answer = call_text("finish", answer="True") if graded else "True"
    return f"<think>\n{REASONING}\n</think>\n\n" + (
        call_text("z3_solve", smt_code=script) if turn < CALLS else answer
    )


class Lockstep(ScriptedServer):
    """Holds each turn until every episode has asked for it, and then answers them all at once."""

    def __init__(self, tokenizer: Path, episodes: int) -> None:
        super().__init__(write, tokenizer)
        self._barrier = asyncio.Barrier(episodes)

    async def think(self) -> None:
        await self._barrier.wait()


class Uneven(ScriptedServer):
    """Turns take `latency` at the median, with a long tail, however many there are at once."""

    def __init__(self, tokenizer: Path, latency: float) -> None:
        super().__init__(write, tokenizer, latency=latency)
        self._random = random.Random(0)

    async def think(self) -> None:
        await asyncio.sleep(self.latency * min(self._random.lognormvariate(0, 0.8), 8))
