"""Text from users, models and the solver stays text on a terminal."""

import re
import sys
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def note(text: str) -> None:
    """A line of progress or trouble, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def counted(counts: Iterable[tuple[str, int]]) -> str:
    """As in "3 gold, 1 silver"."""
    return ", ".join(f"{count} {name}" for name, count in counts) or "none"
