"""The limits on a solver call."""

from typing import Annotated

import msgspec
from msgspec import Meta

MAX_SCRIPT_BYTES = 4 * 2**20
MAX_RLIMIT = 2**32 - 1
"""Stands for no limit on Z3's steps."""


class SolverLimits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    timeout: Annotated[float, Meta(ge=0.001, le=10**6)] = 30.0
    """CPU seconds."""
    memory: Annotated[int, Meta(ge=32, le=2**24)] = 256
    """Megabytes."""
    rlimit: Annotated[int, Meta(ge=1, lt=MAX_RLIMIT)] | None = None
    """Z3's own steps for each check, which repeat across machines."""
