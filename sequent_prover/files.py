"""Reads users' files: text, and tables as JSONL, JSON, CSV, Parquet or Arrow."""

import csv
import gzip
import io
import json
import sys
import tomllib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sequent_runtime.errors import UserError

Record = TypeVar("Record")

MAX_FILE_BYTES = 2**30
TABLE_FORMATS = (".parquet", ".arrow", ".jsonl", ".ndjson", ".json", ".csv", ".tsv")

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 20
# Numbers stay as written, so that 1.10 and 1e3 reach the checker unchanged.
_json = json.JSONDecoder(parse_float=str, parse_int=str)


@dataclass(frozen=True)
class Row:
    place: str
    """The file and the line or record, for messages."""
    fields: Mapping[str, Any]
    """By lower-case name."""

    @classmethod
    def of(cls, place: str, record: object) -> "Row":
        if not isinstance(record, dict):
            raise UserError(f"{place}: expected an object with named fields")
        fields = {_column(name): value for name, value in record.items()}
        if len(fields) < len(record):
            raise UserError(f"{place}: two fields have the same name but for letter case or spaces")
        return cls(place, fields)

    def has(self, name: str) -> bool:
        return self.get(name) not in (None, "", [])

    def get(self, name: str) -> Any:
        value = self.fields.get(_column(name))
        return value.strip() if isinstance(value, str) else value

    def require(self, name: str) -> Any:
        if _column(name) not in self.fields:
            raise self.error(f"there is no field {name!r}, only {', '.join(map(repr, self.fields))}")
        if not self.has(name):
            raise self.error(f"the field {name!r} is empty")
        return self.get(name)

    def text(self, name: str) -> str:
        return self._text(name, self.require(name))

    def texts(self, name: str, values: object = None) -> list[str]:
        values = self.require(name) if values is None else values
        if not isinstance(values, list):
            raise self.error(f"the field {name!r} should be a list")
        return [self._text(name, value) for value in values]

    def error(self, message: str) -> UserError:
        return UserError(f"{self.place}: {message}")

    def _text(self, name: str, value: object) -> str:
        if value is None or isinstance(value, list | dict | bytes):
            raise self.error(f"the field {name!r} should be text or a number")
        return str(value).strip().encode(errors="replace").decode()


def read_text(path: Path) -> str:
    """A UTF-8 file, or standard input for `-`."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        _check_size(path, len(data))
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def read_toml(text: str, place: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{place}: {error}") from None


def convert(value: object, kind: type[Record], place: object) -> Record:
    """Plain data as a typed record, or an error that names the field."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise UserError(f"{place}: {str(error).replace('`$.', '`')}") from None


def table_format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_rows(path: Path, columns: Sequence[str]) -> list[Row]:
    """A table's rows. `columns` are those that a CSV file's header must have, which is how it is found."""
    match table_format(path):
        case ".jsonl" | ".ndjson" | ".json":
            rows = list(json_rows(path, read_text(path)))
        case ".csv" | ".tsv":
            rows = list(_csv_rows(path, read_text(path), columns))
        case ".parquet" | ".arrow":
            rows = _arrow_rows(path)
        case _:
            raise UserError(f"{path}: expected a .jsonl, .json, .csv, .tsv, .parquet or .arrow file")
    if not rows:
        raise UserError(f"{path} has no records")
    return rows


def json_rows(path: Path, text: str) -> Iterator[Row]:
    """Objects one after another, as in JSONL, or in one list."""
    position, line = 0, 1
    while True:
        start = json.decoder.WHITESPACE.match(text, position).end()  # type: ignore[attr-defined]
        if start == len(text):
            return
        line += text.count("\n", position, start)
        try:
            value, position = _json.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line of JSONL that is cut short shows only at the next one.
            at = error.lineno if text.startswith("[", start) else line
            raise UserError(f"{path}, line {at}: this is not valid JSON ({error.msg})") from None
        except RecursionError:
            raise UserError(f"{path}, line {line}: the JSON is nested too deeply") from None
        if isinstance(value, list):
            yield from (Row.of(f"{path}, record {number}", record) for number, record in enumerate(value, 1))
        else:
            yield Row.of(f"{path}, line {line}", value)
        line += text.count("\n", start, position)


def _csv_rows(path: Path, text: str, columns: Sequence[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = io.StringIO(text).readlines()
    delimiter, skipped = _find_header(path, lines, columns)
    reader = csv.reader(lines[skipped:], delimiter=delimiter, strict=True, skipinitialspace=True)
    line = skipped + 1
    try:
        header = [_column(name) for name in next(reader)]
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise UserError(f"{path}, line {line}: the column {repeated[0]!r} appears twice")
        line = skipped + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise UserError(
                    f"{path}, line {line}: more cells than columns. Quote a cell that holds {delimiter!r}"
                )
            if any(cell.strip() for cell in cells):
                yield Row(
                    f"{path}, line {line}", dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
                )
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: this is not valid CSV ({error})") from None


def _find_header(path: Path, lines: list[str], columns: Sequence[str]) -> tuple[str, int]:
    """The delimiter, and how many lines stand above the header."""
    filled = ((number, line) for number, line in enumerate(lines) if line.strip())
    candidates = [
        (
            [_column(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))],
            delimiter,
            number,
        )
        for number, line in islice(filled, _MOST_TITLE_ROWS)
        for delimiter in _DELIMITERS
    ]
    if not candidates:
        raise UserError(f"{path} has no records")
    wanted = {_column(name) for name in columns}
    names, delimiter, number = max(
        candidates, key=lambda found: (len(wanted & set(found[0])), len(found[0]) > 1)
    )
    if missing := sorted(wanted - set(names)):
        found = ", ".join(map(repr, names))
        raise UserError(f"{path}, line {number + 1}: there is no column {missing[0]!r}, only {found}")
    return delimiter, number


def _arrow_rows(path: Path) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        if table_format(path) == ".arrow":
            _check_size(path, path.stat().st_size)
            table = pyarrow.ipc.open_stream(pyarrow.memory_map(str(path))).read_all()
        else:
            with pyarrow.parquet.ParquetFile(path) as file:
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                _check_size(path, sum(group.total_byte_size for group in groups))
                table = file.read()
        records = table.to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise UserError(f"cannot read {path}: {error}") from None
    return [Row.of(f"{path}, record {number}", record) for number, record in enumerate(records, 1)]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MB")


def _column(name: str) -> str:
    return name.strip().lower()
