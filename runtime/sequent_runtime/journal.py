"""An append-only JSONL file with one writer. A torn last line is dropped when it is next opened."""

import fcntl
import math
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from sequent_runtime.errors import UserError

Record = TypeVar("Record")

_BLOCK, _BUFFER = 2**16, 2**20


class Journal:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def append(self, record: object) -> None:
        """Write a record before returning, so that neither Ctrl-C nor `kill -9` can lose it."""
        whole = msgspec.json.encode(record) + b"\n"
        rest = memoryview(whole)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            # Room may come back, and the next record must not follow half of this one.
            self._file.truncate(self._file.seek(0, os.SEEK_END) - (len(whole) - len(rest)))
            raise UserError(
                f"cannot write {self._file.name}: {error.strerror}. Make room, and the same command resumes"
            ) from None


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


def read_journal(path: Path, kind: type[Record], *, complete: bool = False) -> Iterator[Record]:
    return (record for _, record in scan_journal(path, kind, complete=complete))


def scan_journal(
    path: Path, kind: type[Record], *, complete: bool = False, start: int = 0, end: float = math.inf
) -> Iterator[tuple[int, Record]]:
    """Each record that begins from `start` to before `end`, with its offset.

    A torn last line is skipped, unless the file should be `complete`.
    """
    decode = msgspec.json.Decoder(kind).decode
    with path.open("rb", buffering=_BUFFER) as file:
        offset = file.seek(start - 1) + len(file.readline()) if start else 0
        while offset < end and (line := file.readline()):
            try:
                if not line.isspace():
                    yield offset, decode(line.removeprefix(BOM_UTF8))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                if complete or line.endswith(b"\n") or _is_json(line):
                    file.seek(0)
                    number = sum(1 for _ in takewhile(lambda _: file.tell() <= offset, file)) + 1  # noqa: B023
                    raise UserError(f"{path}, line {number}: {error}") from None
            if not line.endswith(b"\n"):  # Its writer may add the rest at any moment.
                return
            offset += len(line)


def is_being_written(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def read_record(path: Path, offset: int, kind: type[Record]) -> Record:
    with path.open("rb", buffering=_BLOCK) as file:
        file.seek(offset)
        return msgspec.json.decode(file.readline().removeprefix(BOM_UTF8), type=kind)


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
        msgspec.json.decode(line.removeprefix(BOM_UTF8), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
