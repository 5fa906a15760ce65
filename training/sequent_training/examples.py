"""From curated rows to token sequences with masks. Nothing is ever truncated."""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from sequent_runtime.errors import UserError
from sequent_runtime.journal import read_journal
from sequent_runtime.messages import Message, ToolSpec
from sequent_runtime.models.base import Tokens
from sequent_runtime.models.template import ChatTemplate
from sequent_runtime.terminal import note


class _Row(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    tools: Sequence[ToolSpec] = ()


class SftRow(_Row, kw_only=True):
    messages: list[Message]
    sampled: Tokens | None = None

    def traces(self) -> list[tuple[list[Message], Tokens | None]]:
        return [(self.messages, self.sampled)]


class DpoRow(_Row, kw_only=True):
    prompt: list[Message]
    chosen: list[Message]
    rejected: list[Message]
    chosen_sampled: Tokens | None = None
    rejected_sampled: Tokens | None = None

    def traces(self) -> list[tuple[list[Message], Tokens | None]]:
        return [
            (self.prompt + self.chosen, self.chosen_sampled),
            (self.prompt + self.rejected, self.rejected_sampled),
        ]


class Trace(NamedTuple):
    """Packed, since a large set would take gigabytes as lists of ints."""

    ids: "array[int]"
    mask: bytes

    @classmethod
    def of(cls, tokens: Tokens) -> "Trace":
        return cls(array("I", tokens.ids), bytes(tokens.mask))


class Example(NamedTuple):
    place: str
    traces: list[Trace]
    """One for SFT; the chosen and the rejected for DPO."""

    @property
    def length(self) -> int:
        return max(len(trace.ids) for trace in self.traces)


def read_examples(path: Path, template: ChatTemplate, kind: type[SftRow | DpoRow] = SftRow) -> list[Example]:
    examples = []
    for number, row in enumerate(read_journal(path, kind, complete=True), 1):
        place = f"{path}, row {number}"
        traces = [
            Trace.of(template.tokenize(messages, row.tools, sampled)) for messages, sampled in row.traces()
        ]
        if not all(any(trace.mask) and len(trace.mask) == len(trace.ids) for trace in traces):
            raise UserError(
                f"{place}: there is no assistant turn to learn from, or its mask does not fit its ids"
            )
        examples.append(Example(place, traces))
    if not examples:
        needs = "a gold trace" if kind is SftRow else "a gold trace and a lesser one of the same problem"
        raise UserError(f"{path} has no rows, so there is nothing to train on. A row needs {needs}")
    return examples


def within_limit(examples: list[Example], limit: int, *, drop: bool) -> list[Example]:
    overlong = [example for example in examples if example.length > limit]
    if not overlong:
        return examples
    fact = f"{len(overlong)} of {len(examples)} traces are longer than {limit} tokens"
    if not drop or len(overlong) == len(examples):
        raise UserError(
            f"{fact}: {overlong[0].place} has {overlong[0].length}. "
            "Raise --max-length, or pass --drop-overlong"
        )
    note(f"{fact}, and are left out")
    return [example for example in examples if example.length <= limit]


def save_examples(examples: Sequence[Example], folder: Path) -> None:
    """As Arrow files, which every process maps. A label is the token, or -100 where it is not the model's."""
    import datasets
    import numpy as np

    columns: dict[str, object] = {"length": [example.length for example in examples]}
    for side, prefix in enumerate(("", "rejected_")[: len(examples[0].traces)]):
        traces = [example.traces[side] for example in examples]
        columns[f"{prefix}input_ids"] = ids = [np.array(trace.ids, np.int32) for trace in traces]
        columns[f"{prefix}labels"] = [
            np.where(np.frombuffer(trace.mask, bool), row, np.int32(-100))
            for row, trace in zip(ids, traces, strict=True)
        ]
    datasets.disable_progress_bars()
    datasets.Dataset.from_dict(columns).save_to_disk(folder)
