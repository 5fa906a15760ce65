"""What a worker does with a script.

`run` is the reference path: a new context and the full budget. `attempt` is the fast path: a scope in
a warm context, under a small budget. It keeps a result only if every check said `sat` or `unsat`,
because inside a scope Z3 uses a weaker solver. Whatever it cannot settle goes to the reference path.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import takewhile

import msgspec

from sequent_runtime.sandbox.protocol import Setup
from sequent_runtime.solver.context import Context, reset_options
from sequent_runtime.solver.limits import MAX_RLIMIT
from sequent_runtime.solver.logics import is_open_ended
from sequent_runtime.solver.policy import Role, Step, plan
from sequent_runtime.solver.session import Session

_QUICK_STEPS = 100_000
_QUICK_SECONDS = 0.02
_MOST_WARM_CONTEXTS = 4
_MB_PER_WARM_CONTEXT = 64  # Each holds 17 MB, and most of the memory limit has to stay free.
_SCRIPTS_PER_CONTEXT = 1000
_WARM_UP = MAX_RLIMIT.to_bytes(4) + b"(declare-const x Int) (assert (> x 0)) (check-sat) (get-model)"

_encode = msgspec.msgpack.Encoder().encode

_Preamble = tuple[bytes, ...]
"""The `set-logic` and `set-option` commands that open a script. A scope cannot undo them."""


class _NotQuick(Exception):
    pass


class _WarmContext:
    def __init__(self, script: bytes, preamble: list[Step]) -> None:
        self.context = Context()
        session = Session(self.context, script)
        for step in preamble:
            session.run(step)
        self.usable = not session.take_printed()
        self.scripts = 0


class Z3Job:
    def __init__(self, setup: Setup) -> None:
        self._patient = setup.patient
        # A user's `rlimit` must count the same steps every time, which only a new context does.
        self._may_reuse = msgspec.msgpack.decode(setup.job_settings, type=bool)
        self._most_warm = max(1, min(_MOST_WARM_CONTEXTS, setup.memory_mb // _MB_PER_WARM_CONTEXT))
        self._warm: dict[_Preamble, _WarmContext] = {}
        """Least recently used first."""
        reset_options(_QUICK_STEPS)

    def run(self, request: bytes) -> Iterator[bytes]:
        rlimit, script = _unpack(request)
        with _fresh_context(rlimit) as context:
            session = Session(context, script)
            for step in plan(script):
                session.run(step)
                if printed := session.take_printed():
                    yield _encode(printed)

    def attempt(self, request: bytes) -> bytes | None:
        deadline = time.thread_time() + _QUICK_SECONDS
        rlimit, script = _unpack(request)
        steps = plan(script)
        # Luck depends on what a context has seen, so a script that needs it gets a new one.
        may_reuse = self._may_reuse and rlimit >= _QUICK_STEPS and not is_open_ended(script)
        try:
            session = self._try_warm(script, steps, deadline) if may_reuse else None
            if not session:
                with _fresh_context(min(rlimit, _QUICK_STEPS)) as context:
                    session = Session(context, script)
                    _run_briefly(session, context, steps, deadline)
        except _NotQuick:
            return None
        return _encode(session.take_printed())

    def rest(self) -> None:
        if not self._patient:
            self._keep_warm(1)
            if not self._warm:
                self.attempt(_WARM_UP)

    def _try_warm(self, script: bytes, steps: list[Step], deadline: float) -> Session | None:
        preamble = list(takewhile(lambda step: step.role is Role.SETTING, steps))
        body = steps[len(preamble) :]
        if not all(step.reusable for step in steps) or any(step.role is Role.SETTING for step in body):
            return None
        warm = self._warm_context(script, preamble)
        if not warm.usable:
            return None
        uses, warm.scripts = warm.scripts + 1, _SCRIPTS_PER_CONTEXT  # Worn out, unless it ends cleanly.
        warm.context.run(b"(push)")
        session = Session(warm.context, script)
        _run_briefly(session, warm.context, body, deadline)
        if session.undecided:
            return None
        if not session.spoiled and not warm.context.run(b"(pop %d)" % (session.depth + 1))[1]:
            warm.scripts = uses
        return session

    def _warm_context(self, script: bytes, opening: list[Step]) -> _WarmContext:
        preamble = tuple(step.text(script) for step in opening)
        warm = self._warm.pop(preamble, None)
        if warm and warm.scripts >= _SCRIPTS_PER_CONTEXT:
            warm.context.close()
            warm = None
        self._keep_warm(self._most_warm - 1)
        self._warm[preamble] = warm = warm or _WarmContext(script, opening)
        return warm

    def _keep_warm(self, count: int) -> None:
        while len(self._warm) > count:
            self._warm.pop(next(iter(self._warm))).context.close()


def _run_briefly(session: Session, context: Context, steps: list[Step], deadline: float) -> None:
    budget = context.steps_used() + _QUICK_STEPS
    for step in steps:
        if step.role is Role.CHECK and time.thread_time() > deadline:
            raise _NotQuick
        session.run(step)
    if context.steps_used() >= budget:  # Then the budget may have cut a command short.
        raise _NotQuick


@contextmanager
def _fresh_context(rlimit: int) -> Iterator[Context]:
    reset_options(0 if rlimit == MAX_RLIMIT else rlimit)
    try:
        with closing(Context()) as context:
            yield context
    finally:
        reset_options(_QUICK_STEPS)


def _unpack(request: bytes) -> tuple[int, bytes]:
    """A request is an `rlimit` in four bytes, then the script."""
    # A NUL would end the C string. Neither byte can be part of a token.
    return int.from_bytes(request[:4]), request[4:].replace(b"\0", b"\x01")
