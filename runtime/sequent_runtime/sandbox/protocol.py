"""What a pool and its workers say to each other: length-prefixed MessagePack frames.

The pool sends a `Setup`, and the worker answers `Ready`. From then on the pool sends a list of
requests. A quick worker answers with one `Reply` that has a part for each request. A patient worker
gets one request and sends each part as it comes, so the parts survive the worker's death.
"""

import struct

import msgspec

HEADER = struct.Struct("<I")
OUT_OF_MEMORY = 101  # The exit status of a worker that ran out of memory. Z3 uses the same one.


class Setup(msgspec.Struct, frozen=True):
    job: str
    """`module:class` of a `worker.Job`."""
    job_settings: bytes
    cpu_seconds: float
    memory_mb: int
    patient: bool = False


class Ready(msgspec.Struct):
    confined: bool


class Reply(msgspec.Struct, array_like=True):
    parts: list[bytes | None]
    """`None` stands for a request that is not quick."""
    last: bool = True


def frame(message: object) -> bytes:
    body = msgspec.msgpack.encode(message)
    return HEADER.pack(len(body)) + body
