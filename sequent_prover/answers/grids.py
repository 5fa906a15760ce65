"""Answers that give every house its attributes."""

import json
import re
from collections.abc import Sequence
from typing import Any

Grid = dict[tuple[int, str], str]
"""Each cell, by house number and attribute."""


def read_grid(text: str) -> Grid | None:
    """JSON by house, as a list of houses or as a header and rows; or a Markdown table."""
    houses = _json_houses(text) or _table_houses(text)
    grid: Grid = {}
    for position, (name, attributes) in enumerate(houses, 1):
        if not isinstance(attributes, dict):
            return None
        cells = {squeeze(key): value for key, value in attributes.items()}
        number = re.fullmatch(
            r"(?:house)?([0-9]{1,4})", squeeze(cells.pop("house", None) or name or position)
        )
        for key, value in cells.items():
            if not number or not isinstance(value, str | int) or (int(number[1]), key) in grid:
                return None
            grid[int(number[1]), key] = squeeze(value)
    return grid or None


def squeeze(value: object) -> str:
    """Without case, spaces or punctuation, since scripts and answers write `stir fry` as `stir_fry`."""
    return re.sub(r"[\W_]", "", str(value).casefold())


def _json_houses(text: str) -> list[tuple[str, Any]]:
    start = re.search(r"[{\[]", text)
    try:
        value, end = json.JSONDecoder().raw_decode(text, start.start() if start else len(text))
    except (ValueError, RecursionError):
        return []
    if "{" in text[end:]:  # A second grid is a hedge.
        return []
    if isinstance(value, dict):
        value = value.get("solution", value)
    if isinstance(value, dict) and isinstance(value.get("rows"), list):
        return _under_header(value.get("header"), value["rows"])
    if isinstance(value, dict):
        return list(value.items())
    return [("", house) for house in value] if isinstance(value, list) else []


def _table_houses(text: str) -> list[tuple[str, Any]]:
    rows = [line.strip().strip("|").split("|") for line in text.splitlines() if "|" in line and squeeze(line)]
    return _under_header(rows[0], rows[1:]) if rows else []


def _under_header(header: object, rows: Sequence[object]) -> list[tuple[str, Any]]:
    if not isinstance(header, list):
        return []
    return [
        (
            "",
            dict(zip(map(str, header), row, strict=True))
            if isinstance(row, list) and len(row) == len(header)
            else None,
        )
        for row in rows
    ]
