"""Records from the file layouts that benchmarks are published in."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from sequent_prover.files import Row, json_rows, read_rows, read_text, table_format
from sequent_prover.problems.catalog import Benchmark
from sequent_runtime.errors import UserError

_LOGIQA_LINES = 7


def read_records(path: Path, benchmark: Benchmark) -> list[Row]:
    """A benchmark's own reader is for its text files. Its copies as JSON or Parquet are tables."""
    if benchmark.reader == "table" or table_format(path) not in (".txt", ".xml", ".csv"):
        return [each for row in read_rows(path, benchmark.signature) for each in _numbered(row)]
    read = {"jsonl": json_rows, "xml": _xml, "headerless": _headerless, "logiqa": _logiqa, "babi": _babi}
    if not (rows := list(read[benchmark.reader](path, read_text(path)))):
        raise UserError(f"{path} has no records")
    return rows


def _numbered(row: Row) -> list[Row]:
    """An object keyed "0", "1" and so on is a list."""
    if not row.fields or not all(map(str.isdecimal, row.fields)):
        return [row]
    return [Row.of(f"{row.place}, key {key}", record) for key, record in row.fields.items()]


def _xml(path: Path, text: str) -> Iterator[Row]:
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise UserError(f"{path}: this is not valid XML ({error})") from None
    records = (element for element in root.iter() if len(element) and not any(map(len, element)))
    for number, element in enumerate(records, 1):
        yield Row.of(
            f"{path}, record {number}", element.attrib | {child.tag: child.text for child in element}
        )


def _headerless(path: Path, text: str) -> Iterator[Row]:
    first = text.lstrip().partition("\n")[0]
    # The last cell is a short answer, so the separator that stands last is the file's.
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=first.rfind), strict=True)
    width = 0
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            row, width = Row(f"{path}, line {reader.line_num}", {"cells": cells}), width or len(cells)
            if cells and len(cells) != width:
                raise row.error(f"it has {len(cells)} cells, and the first row has {width}")
            if cells:
                yield row
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: this is not valid CSV ({error})") from None


def _logiqa(path: Path, text: str) -> Iterator[Row]:
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for start in range(0, len(lines), _LOGIQA_LINES):
        place, record = (
            f"{path}, line {lines[start][0]}",
            [line for _, line in lines[start : start + _LOGIQA_LINES]],
        )
        if len(record) < _LOGIQA_LINES or len(record[0]) != 1:
            raise UserError(f"{place}: expected an answer's letter, a passage, a question and four options")
        yield Row(
            place, {"label": record[0], "context": record[1], "question": record[2], "options": record[3:]}
        )


def _babi(path: Path, text: str) -> Iterator[Row]:
    facts: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        if not (found := re.fullmatch(r"([0-9]+)\s([^\t]+)(?:\t([^\t]*).*)?", line.strip())):
            raise UserError(f"{path}, line {number}: expected a numbered fact or question")
        facts = [] if found[1] == "1" else facts
        if found[3] is None:
            facts.append(found[2])
        else:
            yield Row(
                f"{path}, line {number}",
                {"passage": "\n".join(facts), "question": found[2], "answer": found[3]},
            )
