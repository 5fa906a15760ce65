"""What curation keeps, and the files that it writes."""

from typing import Annotated

import msgspec
from msgspec import Meta

SFT, DPO, LEFT_OUT, CARD = "sft.jsonl", "dpo.jsonl", "left_out.jsonl", "README.md"


class CurationSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    max_traces: Annotated[int, Meta(ge=1)] = 4
    """For each problem, and as many pairs."""
    balance: bool = False
    validation: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    answer_only: bool = False


def in_split(name: str, split: str) -> str:
    return name if split == "train" else name.replace(".jsonl", f".{split}.jsonl")
