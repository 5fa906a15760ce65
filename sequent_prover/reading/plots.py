"""The report's figures, as SVG."""

import io
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sequent_prover.evaluation.evaluate import Report
from sequent_prover.evaluation.metrics import sizes
from sequent_runtime.terminal import printable

_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
_OUTCOMES = ("sat", "unsat", "unknown", "timeout", "memory", "no_verdict", "error")
_COLOURS = ("#4c9f70", "#2a6f97", "#999999", "#e9c46a", "#f4a261", "#cccccc", "#c8553d")


def plots(reports: Mapping[str, Report]) -> Iterator[tuple[str, bytes]]:
    benchmarks = len({name for report in reports.values() for name in report.benchmarks})
    for title, draw, height in (
        ("pass@k (solid) and pass^k (dashed)", _curves, 3.0),
        ("Z3's outcomes, with any error counted as the paper does", _outcomes, 1.4 + 0.35 * len(reports)),
        (
            "avg@k by benchmark, with 95% intervals",
            _benchmarks,
            1.2 + benchmarks * (0.15 + 0.08 * len(reports)),
        ),
    ):
        with (
            rc_context(_STYLE),
            warnings.catch_warnings(action="ignore"),
        ):  # Such as a glyph that the font lacks.
            figure, image = Figure(figsize=(6, height), layout="constrained"), io.BytesIO()
            draw(figure.subplots(), {printable(name)[-40:]: report for name, report in reports.items()})
            figure.legend(loc="outside lower center", ncols=4, frameon=False)
            figure.savefig(image, format="svg", metadata={"Date": None})
        yield title, image.getvalue()


def _curves(axes: Axes, reports: Mapping[str, Report]) -> None:
    for number, (name, report) in enumerate(reports.items()):
        for sign, style in (("@", "o-"), ("^", "o--")):
            named = {k: report.overall.get(f"pass{sign if k > 1 else '@'}{k}") for k in sizes(report.k)}
            points = {k: score for k, score in named.items() if score}
            values = [score.value for score in points.values()]
            axes.plot(list(points), values, style, color=f"C{number}", label=name if sign == "@" else None)
            lows, highs = [score.low for score in points.values()], [score.high for score in points.values()]
            axes.fill_between(list(points), lows, highs, color=f"C{number}", alpha=0.1, linewidth=0)
    axes.set(xlabel="k", ylim=(-0.02, 1.02), xticks=sizes(max(report.k for report in reports.values())))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _outcomes(axes: Axes, reports: Mapping[str, Report]) -> None:
    left = [0.0] * len(reports)
    for outcome, colour in zip(_OUTCOMES, _COLOURS, strict=True):
        shares = [
            score.value if (score := each.overall.get(f"z3_{outcome}")) else 0 for each in reports.values()
        ]
        axes.barh(list(reports), shares, left=left, color=colour, label=outcome)
        left = [start + share for start, share in zip(left, shares, strict=True)]
    axes.set(xlim=(0, 1), ylim=(len(reports) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _benchmarks(axes: Axes, reports: Mapping[str, Report]) -> None:
    names = sorted({name for report in reports.values() for name in report.benchmarks})
    for number, (run, report) in enumerate(reports.items()):
        scores = [each[f"avg@{report.k}"] for each in report.benchmarks.values()]
        places = [
            names.index(name) + 0.6 * ((number + 0.5) / len(reports) - 0.5) for name in report.benchmarks
        ]
        errors = [[each.value - each.low for each in scores], [each.high - each.value for each in scores]]
        axes.errorbar([each.value for each in scores], places, xerr=errors, fmt="o", markersize=4, label=run)
    axes.set_yticks(range(len(names)), [printable(name)[:44] for name in names])
    axes.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
