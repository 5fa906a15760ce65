"""The trainers' settings. Reading them needs no torch."""

from typing import Annotated

import msgspec
from msgspec import Meta

_Count = Annotated[int, Meta(ge=1)]


class SftSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    epochs: Annotated[float, Meta(gt=0, le=10**4)] = 2.0
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 1e-5
    batch_size: _Count = 1
    accumulation: _Count = 8
    max_length: _Count | None = None
    drop_overlong: bool = False
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
