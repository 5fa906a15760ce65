"""What a sandboxed worker does with a pair."""

from collections.abc import Iterator
from importlib import import_module

import msgspec

from sequent_prover.answers.math.compare import compare
from sequent_prover.answers.math.regions import NeedsSympy
from sequent_prover.answers.verdict import undecided
from sequent_runtime.sandbox.protocol import Setup


class MathJob:
    def __init__(self, setup: Setup) -> None:
        # A confined process can import nothing, so these load what is loaded on first use.
        compare(r"\sin\pi + \sqrt{2} + 3! \text{ m}", "x = é", r"\alpha")
        if setup.patient:
            import_module("sympy")
            compare(r"1 < |x - 1| < 3", "(1, 2)", "")

    def attempt(self, request: bytes) -> bytes | None:
        try:
            verdict = compare(*(text.decode() for text in msgspec.msgpack.decode(request)))
        except NeedsSympy:
            return None
        except RecursionError:
            verdict = undecided("limit")
        except (ArithmeticError, ValueError, TypeError, NotImplementedError, ImportError):
            verdict = undecided("undefined")  # How mpmath and SymPy refuse a formula.
        return msgspec.msgpack.encode(verdict)

    def run(self, request: bytes) -> Iterator[bytes]:
        yield self.attempt(request) or b""

    def rest(self) -> None:
        pass
