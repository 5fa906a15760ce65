"""What an episode's solver calls were found to show."""

import re
from typing import Literal

import msgspec


class Evidence(msgspec.Struct, frozen=True):
    kind: Literal["refutation", "witness", "witnesses", "options", "values", "verdict"]
    fit: Literal["agrees", "contradicts", "untold"]
    calls: list[int]
    """Indices into the episode's solver calls."""
    reason: str

    @property
    def supports(self) -> bool:
        return self.fit != "contradicts"


def general_reason(reason: str) -> str:
    """Without the numbers of one episode, so that like reasons are counted together."""
    return re.sub(r"\b\d+", "N", re.sub(r"^call [\d, ]+: ", "", reason))
