"""The other ways to run SMT-LIB, with no guards, each on as many cores as our pool."""

import asyncio
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, partial
from multiprocessing import get_context

from sequent_runtime.errors import UserError
from sequent_runtime.solver.context import Context, reset_options

TIMEOUT_SECONDS = 2

_SCOPE_STEPS = 100_000


def z3_program() -> str:
    """The one that comes with the z3-solver package, so that its version is the pool's."""
    program = shutil.which("z3", path=sysconfig.get_path("scripts")) or shutil.which("z3")
    if not program:
        raise UserError("there is no z3 program. It comes with the z3-solver package")
    return program


def in_a_process(script: str, program: str) -> str:
    done = subprocess.run(
        [program, "-in", f"-T:{TIMEOUT_SECONDS}"], input=script.encode(), capture_output=True
    )
    return done.stdout.decode(errors="replace")


def in_a_fresh_context(script: str) -> str:
    reset_options(0)
    with closing(Context()) as context:
        return context.run(script.encode())[0].decode(errors="replace")


def in_a_scope(script: str) -> str:
    """What reuse can give at most. It is not safe: one script can change the verdict of the next."""
    body = re.sub(r"\((set-logic|set-option|exit)[^()]*\)", "", script)
    return _warm_context().run(f"(push){body}\n(pop)".encode())[0].decode(errors="replace")


@cache
def _warm_context() -> Context:
    reset_options(_SCOPE_STEPS)
    return Context()


class Baseline:
    def __init__(self, executor: Executor, solve: Callable[[str], str]) -> None:
        self._executor, self._solve = executor, solve

    async def solve(self, script: str) -> str:
        return await asyncio.wrap_future(self._executor.submit(self._solve, script))

    async def solve_all(self, scripts: Sequence[str]) -> list[str]:
        return list(self._executor.map(self._solve, scripts, chunksize=16))


@contextmanager
def process_a_script(workers: int) -> Iterator[Baseline]:
    with ThreadPoolExecutor(workers) as threads:
        yield Baseline(threads, partial(in_a_process, program=z3_program()))


@contextmanager
def process_pool(workers: int, solve: Callable[[str], str]) -> Iterator[Baseline]:
    with ProcessPoolExecutor(workers, get_context("spawn")) as processes:
        yield Baseline(processes, solve)
