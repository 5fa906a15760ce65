"""The engine: sandboxed Z3, model clients, the turn loop, the journal and the live view."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sequent_runtime.solver.pool import SolverPool
    from sequent_runtime.solver.result import SolveResult
    from sequent_runtime.tools import Tool

__all__ = ["SolveResult", "SolverPool", "Tool"]

_HOMES = {"SolverPool": "solver.pool", "SolveResult": "solver.result", "Tool": "tools"}


def __getattr__(name: str) -> object:
    # Lazy, because every worker process imports this package and needs no event loop.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
