"""A benchmark's figures: as tables, as JSON, as plots, and set against another result."""

import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from sequent_prover.cli.common import print_table, print_text
from sequent_prover.files import read_text
from sequent_runtime.errors import UserError
from sequent_runtime.sandbox.capacity import usable_cores


class Table(msgspec.Struct):
    title: str
    rows: dict[str, dict[str, float]] = {}
    """Each row's figures, by column."""
    note: str = ""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows.values() for column in row))


class Result(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    suite: str
    machine: str
    tables: list[Table]


def describe_machine() -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory = psutil.virtual_memory().total / 2**30
    software = f"Python {platform.python_version()}, z3-solver {version('z3-solver')}"
    return f"{usable_cores()} cores of {processor}, {memory:.0f} GB, {software}"


def show(table: Table) -> None:
    rows = [
        [name, *(_figure(row[column]) if column in row else "" for column in table.columns)]
        for name, row in table.rows.items()
    ]
    print_table(["", *table.columns], rows, table.title)
    if table.note:
        print_text(f"{table.note}\n")


def read_result(path: Path) -> Result:
    try:
        return msgspec.json.decode(read_text(path), type=Result)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is not a result of sequent-bench: {error}") from None


def compare(before: Result, after: Result) -> Iterator[Table]:
    """The figures that both results have."""
    later = {table.title: table.rows for table in after.tables}
    for table in before.tables:
        rows = {}
        for name, row in table.rows.items():
            for column, old in row.items():
                if (new := later.get(table.title, {}).get(name, {}).get(column)) is not None:
                    ratio = {"after / before": new / old} if old else {}
                    rows[f"{name}: {column}"] = {"before": old, "after": new, **ratio}
        if rows:
            yield Table(table.title, rows)


def plot(result: Result, path: Path) -> None:
    """One bar chart for each column of each table."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    heights = [1.1 + 0.25 * len(table.rows) for table in result.tables]
    width = 2.5 + 2 * max(len(table.columns) for table in result.tables)
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(width, sum(heights)), layout="constrained")
        bands = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        for table, band in zip(result.tables, bands, strict=True):
            band.suptitle(table.title, x=0.005, ha="left", weight="bold")
            charts = band.subplots(1, len(table.columns), sharey=True, squeeze=False)[0]
            for column, chart in zip(table.columns, charts, strict=True):
                values = [row.get(column) for row in table.rows.values()]
                bars = chart.barh(list(table.rows), [value or 0 for value in values])
                chart.bar_label(
                    bars, ["" if value is None else _figure(value) for value in values], padding=2
                )
                chart.set(xticks=[], xmargin=0.35, xlabel=column)
            charts[0].invert_yaxis()
        figure.savefig(path)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"
