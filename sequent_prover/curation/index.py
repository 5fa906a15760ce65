"""Where each trajectory is and what curation must know of it. It is kept on disk, so memory stays flat."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec

from sequent_prover.problems.overlap import HeldOut
from sequent_prover.problems.problem import Problem, fingerprint, fingerprint_text
from sequent_prover.trajectory import Outcome, Tier
from sequent_runtime.journal import scan_journal
from sequent_runtime.messages import Message


class _Result(msgspec.Struct):
    status: str


class _Call(msgspec.Struct):
    result: _Result


class _Head(Outcome, kw_only=True):
    reasons: list[str]
    problem: Problem
    messages: list[Message]
    solver_calls: list[_Call]


class Entry(NamedTuple):
    key: str
    """Of the problem and its prompt."""
    file: int
    sample: int
    offset: int
    benchmark: str
    problem_id: str
    story: str
    tier: str
    actions: str | None
    """A fingerprint of the model's turns, if it had any."""
    opening: int
    """How many messages are the prompt."""
    repaired: bool
    tokens: int
    barred: str | None
    details: bytes

    @property
    def is_gold(self) -> bool:
        return self.tier == Tier.GOLD


class Index:
    def __init__(self, files: list[Path], held_out: HeldOut) -> None:
        self._files, self._held_out = files, held_out
        self._read_to = [0] * len(files)
        self._database = sqlite3.connect("")  # A temporary file, which SQLite removes.
        self._database.execute(f"CREATE TABLE entries ({', '.join(Entry._fields)})")

    def catch_up(self) -> None:
        """Take in the lines that have been written since the last call."""
        for number in range(len(self._files)):
            marks = ", ".join("?" * len(Entry._fields))
            self._database.executemany(f"INSERT INTO entries VALUES ({marks})", self._fresh(number))

    def problems(self) -> Iterator[list[Entry]]:
        """In an order that looks random, and does not depend on when each episode finished."""
        rows = map(Entry._make, self._database.execute("SELECT * FROM entries ORDER BY key, file, sample"))
        return (list(group) for _, group in groupby(rows, lambda entry: entry.key))

    def close(self) -> None:
        self._database.close()

    def _fresh(self, number: int) -> Iterator[Entry]:
        for offset, head in scan_journal(self._files[number], _Head, start=self._read_to[number]):
            self._read_to[number] = offset + 1
            prompt = list(takewhile(lambda message: message.role != "assistant", head.messages))
            own = [
                (message.reasoning_content, message.content, [call.function for call in message.tool_calls])
                for message in head.messages
                if message.role == "assistant"
            ]
            overlap = self._held_out.overlap(head.problem)
            yield Entry(
                key=fingerprint([head.problem_key, prompt]),
                file=number,
                sample=head.sample,
                offset=offset,
                benchmark=head.benchmark,
                problem_id=head.problem_id,
                story=head.problem.story or fingerprint_text(head.problem.question),
                tier=head.tier,
                actions=fingerprint(own) if own else None,
                opening=len(prompt),
                repaired=any(call.result.status not in ("sat", "unsat") for call in head.solver_calls),
                tokens=head.completion_tokens,
                barred=overlap.reason if overlap else None,
                details=msgspec.json.encode([overlap.detail] if overlap else head.reasons),
            )
