"""What a server's error replies mean: wait and ask again, or give up."""

import re

from sequent_runtime.errors import UserError

_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|maximum allowed length|prompt is too long"
    r"|max_\w*tokens\W* is too large",
    re.I,
)
_ABOUT_THE_TEXT = re.compile(r"content[ _](filter|policy|management)|moderation|flagged", re.I)


class Transient(Exception):
    def __init__(self, message: str, wait: float = 0, *, busy: bool = False) -> None:
        super().__init__(message)
        self.wait = wait
        self.busy = busy
        """The server is well, and has too much to do."""


class Unreachable(Transient):
    pass


class Rejected(UserError):
    """The server understood a request and will never accept it."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
        self.blames_the_request = status in (400, 413, 422)
        self.is_overflow = self.blames_the_request and bool(_OVERFLOW.search(message))
        self.blames_the_text = self.blames_the_request and bool(_ABOUT_THE_TEXT.search(message))


def fault(url: str, status: int, text: str, retry_after: str, key_trouble: str) -> Transient | Rejected:
    said = f"HTTP {status}: {text.strip()[:500]}"
    if (
        (status in (408, 409, 425, 429) or status >= 500)
        and status != 501
        and "insufficient_quota" not in text
    ):
        wait = float(retry_after) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after) else 0
        return Transient(said, wait, busy=status in (429, 529) or "queue is full" in text)
    advice = ""
    if status in (401, 403):
        advice = f" {key_trouble}"
    elif status in (404, 405) or status < 400:
        advice = " Check the URL, --api and the model's name."
    return Rejected(f"{url} answered {said}{advice}", status)
