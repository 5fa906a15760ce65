"""Text from users, models and the solver stays text on a terminal."""

import re
import sys

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def note(text: str) -> None:
    """A line of progress or trouble, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)
