"""The method: problems, the agent, grading, curation, metrics and recipes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sequent_prover.answers.checker import check_answer

__all__ = ["check_answer"]


def __getattr__(name: str) -> object:
    # Lazy, because the command line and every worker process import this package.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.answers.checker"), name)
