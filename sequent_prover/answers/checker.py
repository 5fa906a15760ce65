"""The answer checker: easy pairs in this process, and the rest in sandboxed workers."""

import atexit
import os
import threading
from collections.abc import AsyncIterator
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
    return _shared().check(problem, answer) if verdict is None else verdict


class _Shared:
    """A checker on an event loop in a thread of its own."""

    def __init__(self) -> None:
        self._pid, self._stack = os.getpid(), ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._checker = self._stack.enter_context(self._portal.wrap_async_context_manager(open_checker()))
        atexit.register(self._close)

    def check(self, problem: Problem, answer: str) -> Verdict:
        return self._portal.call(self._checker.check, problem, answer)

    def _close(self) -> None:
        if os.getpid() == self._pid:
            self._stack.close()


_locks: dict[int, threading.Lock] = {}
_by_process: dict[int, _Shared] = {}
"""A forked child has no such thread, and makes its own. It keeps its parent's: closing that would hang."""


def _shared() -> _Shared:
    with _locks.setdefault(pid := os.getpid(), threading.Lock()):
        if pid not in _by_process:
            _by_process[pid] = _Shared()
        return _by_process[pid]
