"""An append-only JSONL file with one writer. A torn last line is dropped when it is next opened."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from sequent_runtime.errors import UserError

Record = TypeVar("Record")

_BLOCK = 2**16


class Journal:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def append(self, record: object) -> None:
        """Write a record before returning, so that neither Ctrl-C nor `kill -9` can lose it."""
        line = memoryview(msgspec.json.encode(record) + b"\n")
        while line:
            line = line[self._file.write(line) :]


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    with path.open("a+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another process is writing {path}") from None
        _mend_last_line(file)
        try:
            yield Journal(file)
        finally:
            os.fsync(file.fileno())


def read_journal(path: Path, kind: type[Record]) -> Iterator[Record]:
    """Every record. A torn last line, from a crash or a writer still at work, is not one."""
    decode = msgspec.json.Decoder(kind).decode
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                yield decode(line.removeprefix(b"\xef\xbb\xbf"))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                if line.endswith(b"\n") or _is_json(line):
                    raise UserError(f"{path}, line {number}: {error}") from None


def _mend_last_line(file: BinaryIO) -> None:
    start = end = file.seek(0, os.SEEK_END)
    while start:
        size = min(start, _BLOCK)
        newline = os.pread(file.fileno(), size, start - size).rfind(b"\n")
        start -= size - newline - 1
        if newline >= 0:
            break
    if start == end:
        return
    if _is_json(os.pread(file.fileno(), end - start, start)):
        file.write(b"\n")
    else:
        file.truncate(start)


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
