"""What a script did, and how to show it."""

from typing import Literal, cast

import msgspec

Verdict = Literal["sat", "unsat", "unknown"]
Status = Literal[Verdict, "timeout", "memory", "error", "no_verdict"]
Kind = Literal["verdict", "value", "text", "error", "void", "timeout", "memory"]
"""`void` is a check that could not count, or a script that could not run on."""

_FIRST_ERROR_CHARS = 500
_SHORTEST_EXCERPT = 40
_CUT = "\n[output cut]"


class Printed(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One command's output. Its kind comes from the command that ran, never from the text."""

    kind: Kind
    text: str
    offset: int = 0
    """Where the command starts in the script's UTF-8 bytes."""


class SolveResult(msgspec.Struct, frozen=True):
    status: Status
    verdicts: list[Verdict]
    printed: list[Printed]

    @classmethod
    def of(cls, printed: list[Printed]) -> "SolveResult":
        verdicts = [cast(Verdict, item.text) for item in printed if item.kind == "verdict"]
        status: Status = verdicts[-1] if verdicts else "no_verdict"
        for item in printed:
            if item.kind == "void":
                status = "error"
            elif item.kind == "timeout" or item.kind == "memory":
                status = item.kind
        return cls(status, verdicts, printed)

    @property
    def output(self) -> str:
        return "".join(f"{item.text}\n" for item in self.printed)

    def brief(self, chars: int) -> str:
        """The output in about `chars` characters, with every verdict and the first trouble of each kind."""
        if len(output := self.output) <= chars:
            return output.rstrip()
        shares: dict[int, int] = {}
        troubles = {"error", "void", "timeout", "memory"}
        for index, item in enumerate(self.printed):
            if item.kind == "verdict" or item.kind in troubles:
                shares[index] = min(len(item.text), _FIRST_ERROR_CHARS)
                troubles.discard(item.kind)
        # Short texts go first, so that long ones share out what is left.
        left = chars - sum(shares.values())
        others = [index for index in range(len(self.printed)) if index not in shares]
        others = others[: max(0, left) // (_SHORTEST_EXCERPT + len(_CUT))]
        for rank, index in enumerate(sorted(others, key=lambda index: len(self.printed[index].text))):
            shares[index] = min(len(self.printed[index].text), left // (len(others) - rank))
            left -= shares[index]
        lines: list[str] = []
        for index, item in enumerate(self.printed):
            share = shares.get(index, 0)
            if share:
                lines.append(item.text if share == len(item.text) else item.text[:share] + _CUT)
            elif not lines or not lines[-1].endswith(_CUT.lstrip()):
                lines.append(_CUT.lstrip())
        return "\n".join(lines)
