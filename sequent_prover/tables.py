"""A table of text, as CSV, Markdown or LaTeX. In each, a cell stays text."""

import csv
import io
import re
from collections.abc import Callable
from typing import NamedTuple

from sequent_runtime.terminal import printable

_LATEX = {
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def as_csv(table: Table) -> str:
    def cell(text: str) -> str:  # A spreadsheet would run it as a formula.
        return (
            f"'{text}" if re.match(r"\s*[-+=@]", text) and not re.fullmatch(r"[-+][\d.e-]+", text) else text
        )

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [cell(printable(each)) for each in row] for row in (table.header, *table.rows)
    )
    return text.getvalue().rstrip("\n")


def as_markdown(table: Table) -> str:
    def cell(text: str) -> str:
        return re.sub(r"[\\|<>*`&]|\](?=\()|(?<!\w)_", r"\\\g<0>", _one_line(text))

    rows = [
        list(map(cell, table.header)),
        ["---"] * len(table.header),
        *(map(cell, row) for row in table.rows),
    ]
    return "\n".join([f"## {cell(table.title)}", "", *(f"| {' | '.join(row)} |" for row in rows)])


def as_latex(table: Table) -> str:
    """It needs the booktabs package."""

    def cell(text: str) -> str:
        return re.sub(
            r"[\\^~<>|\[&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), _one_line(text)
        )

    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in (table.header, *table.rows))
    opening = [
        r"\begin{table}",
        rf"\caption{{{cell(table.title)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
    ]
    return "\n".join(
        [*opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    )


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


FORMATS: dict[str, Callable[[Table], str]] = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
