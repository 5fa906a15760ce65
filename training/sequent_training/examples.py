"""From SFT rows to token sequences with masks. Nothing is ever truncated."""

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


class SftRow(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    problem_id: str = ""
    benchmark: str = ""
    messages: list[Message]
    tools: Sequence[ToolSpec] = ()
    sampled: Tokens | None = None


class Example(NamedTuple):
    """Packed, since a large set would take gigabytes as lists of ints."""

    place: str
    ids: "array[int]"
    mask: bytes


def read_examples(path: Path, template: ChatTemplate) -> list[Example]:
    examples = []
    for number, row in enumerate(read_journal(path, SftRow, complete=True), 1):
        place = f"{path}, row {number}"
        tokens = template.tokenize(row.messages, row.tools, row.sampled)
        if not any(tokens.mask) or len(tokens.mask) != len(tokens.ids):
            raise UserError(
                f"{place}: there is no assistant turn to learn from, or its mask does not fit its ids"
            )
        examples.append(Example(place, array("I", tokens.ids), bytes(tokens.mask)))
    if not examples:
        raise UserError(f"{path} has no rows, so there is nothing to train on. Only gold traces become rows")
    return examples


def within_limit(examples: list[Example], limit: int, *, drop: bool) -> list[Example]:
    overlong = [example for example in examples if len(example.ids) > limit]
    if not overlong:
        return examples
    fact = f"{len(overlong)} of {len(examples)} traces are longer than {limit} tokens"
    if not drop or len(overlong) == len(examples):
        example = f"{overlong[0].place} has {len(overlong[0].ids)}"
        raise UserError(f"{fact}: {example}. Raise --max-length, or pass --drop-overlong")
    note(f"{fact}, and are left out")
    return [example for example in examples if len(example.ids) <= limit]
