"""Each episode in flight holds a connection, and the usual soft limit allows about a thousand."""

import resource
from contextlib import suppress

_SPARE = 256


def allow_connections(wanted: int) -> int:
    """Raise this process's limit as far as needed and allowed, and say how many connections now fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return wanted
    # Twice over, since a lane keeps an idle connection for a moment after its episode has gone.
    needed = 2 * wanted + _SPARE
    with suppress(ValueError, OSError):
        if soft < needed:
            soft = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(wanted, max(soft - _SPARE, soft // 2))
