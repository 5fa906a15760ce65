"""How inputs are to be found and read. Reading these settings needs none of the loaders."""

from typing import Annotated

import msgspec
from msgspec import Meta

GENERATED_PREFIXES = ("generated:", "syllogisms:")


class Columns(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    question: str = "question"
    answer: str = "answer"
    id: str | None = None
    """Left out, `id` is used where a row has it. So is `options`."""
    options: str | None = None

    @property
    def required(self) -> list[str]:
        return [name for name in msgspec.structs.astuple(self) if name]


class Sources(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    benchmark: str | None = None
    columns: Columns = Columns()
    data: str | None = None
    """A folder with a folder for each benchmark, which stands in for the hub."""
    catalog: str | None = None
    subset: Annotated[int, Meta(ge=1)] | None = None
    subset_seed: int = 0
