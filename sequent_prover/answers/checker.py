"""The answer checker: easy pairs in this process, and the rest in sandboxed workers."""

import atexit
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager

import msgspec
from anyio.from_thread import start_blocking_portal

from sequent_prover.answers.rules import final_answer, kind_of, settle, unless_hedged
from sequent_prover.answers.verdict import Verdict, any_of, undecided
from sequent_prover.problems.problem import Problem
from sequent_runtime.sandbox.capacity import default_workers
from sequent_runtime.sandbox.pool import WorkerPool, open_pool
from sequent_runtime.sandbox.process import Ending
from sequent_runtime.sandbox.protocol import Setup

_SETUP = Setup("sequent_prover.answers.math.job:MathJob", b"", cpu_seconds=0.5, memory_mb=256)
_QUESTION_CHARS = 4000


class Checker:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool

    async def check(self, problem: Problem, answer: str) -> Verdict:
        verdicts = []
        for gold in (problem.answer, *problem.aliases):
            verdict = settle(problem, gold, answer)
            if verdict is None:
                verdict = unless_hedged(await self._compare(problem.question, gold, answer), gold, answer)
            verdicts.append(verdict)
        return any_of(verdicts)

    async def _compare(self, question: str, gold: str, answer: str) -> Verdict:
        texts = (final_answer(gold), final_answer(answer), question[-_QUESTION_CHARS:])
        call = self._pool.submit(msgspec.msgpack.encode([text.encode(errors="replace") for text in texts]))
        try:
            if await call.wait() is not Ending.DONE:
                return undecided("limit")
            return msgspec.msgpack.decode(call.parts[0], type=Verdict)
        finally:
            call.abandon()


@asynccontextmanager
async def open_checker(workers: int | None = None) -> AsyncIterator[Checker]:
    """No worker starts until a pair needs one."""
    async with open_pool(_SETUP, workers or default_workers(_SETUP.memory_mb), warm=False) as pool:
        yield Checker(pool)


def as_problem(gold: str, question: str = "") -> Problem:
    return Problem(question=question, answer=gold, kind=kind_of(final_answer(gold)))


def check_answer(gold: str, answer: str, question: str = "") -> Verdict:
    """Whether an answer is the gold answer. The verdict is true if it is. Safe in any thread or process."""
    problem = as_problem(gold, question)
    verdict = settle(problem, gold, answer)
    return _shared_checker()(problem, answer) if verdict is None else verdict


_lock = threading.Lock()
_by_process: dict[int, Callable[[Problem, str], Verdict]] = {}


def _shared_checker() -> Callable[[Problem, str], Verdict]:
    """It has a thread and an event loop of its own, which a forked child does not inherit."""
    with _lock:
        if (pid := os.getpid()) not in _by_process:
            stack = ExitStack()
            portal = stack.enter_context(start_blocking_portal())
            checker = stack.enter_context(portal.wrap_async_context_manager(open_checker()))
            atexit.register(lambda: stack.close() if os.getpid() == pid else None)
            _by_process[pid] = lambda problem, answer: portal.call(checker.check, problem, answer)
        return _by_process[pid]
