"""Intervals and paired tests. Every metric is a sum over problems divided by another, so one method serves.

A matrix has a row for each problem, and for each metric a column of numerators and one of denominators.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from sequent_prover.evaluation.facts import Ratio
from sequent_prover.evaluation.metrics import COUNTS

Matrix = NDArray[np.float64]

RESAMPLES = 4000
_CELLS_AT_ONCE = 2_000_000
_Z = 1.959964


class Estimate(msgspec.Struct, frozen=True, omit_defaults=True):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float
    problems: int
    p: float | None = None
    """For a difference: the chance of one as large, if the two runs were alike."""


Scores = dict[str, Estimate]


class Draws(NamedTuple):
    """One group of problems. In each array of sums, the first row is the sample itself."""

    sums: Matrix
    problems: Matrix
    swapped: Matrix | None = None
    """For two runs side by side: the sums when each problem's two results are swapped by lot."""


def resample(matrix: Matrix, seed: int = 0, *, paired: bool = False) -> Draws:
    rng, size = np.random.default_rng(seed), len(matrix)

    def counts(draws: int) -> NDArray[np.int64]:
        picks = rng.integers(size, size=(draws, size)) + size * np.arange(draws)[:, None]
        return np.bincount(picks.ravel(), minlength=draws * size).reshape(draws, size)

    def weighted(weights: Callable[[int], NDArray[np.int64]], columns: Matrix) -> Matrix:
        step = max(1, _CELLS_AT_ONCE // size)
        return np.vstack(
            [weights(min(step, RESAMPLES - done)) @ columns for done in range(0, RESAMPLES, step)]
        )

    total, applies = matrix.sum(0), matrix[:, 1::2] > 0
    sums = np.vstack([total, weighted(counts, matrix)])
    if not paired:
        return Draws(sums, applies.sum(0))
    first, second = np.hsplit(matrix, 2)
    moved = weighted(lambda draws: rng.integers(2, size=(draws, size)), second - first)
    return Draws(
        sums,
        np.logical_or(*np.hsplit(applies, 2)).sum(0),
        np.vstack([total, total + np.hstack([moved, -moved])]),
    )


def scores(names: Sequence[str], groups: Iterable[Draws], *, macro: bool = False) -> Scores:
    """Over the groups' problems together or, for `macro`, as the mean of the groups' own values."""
    groups = list(groups)
    paired = groups[0].swapped is not None

    def values(sums: list[Matrix]) -> Matrix:
        total = defined = np.zeros(1)
        with np.errstate(invalid="ignore", divide="ignore"):
            for each in sums if macro else [np.sum(sums, axis=0)]:
                ratios = each[:, ::2] / each[:, 1::2]
                ratios = np.subtract(*np.hsplit(ratios, 2)[::-1]) if paired else ratios
                total, defined = (
                    total + np.nan_to_num(ratios, posinf=0, neginf=0),
                    defined + np.isfinite(ratios),
                )
            return np.asarray(total / defined)

    drawn, problems = (
        values([group.sums for group in groups]),
        np.sum([group.problems for group in groups], axis=0),
    )
    null = values([group.swapped for group in groups if group.swapped is not None]) if paired else None
    found = {}
    for column, name in enumerate(names):
        if np.isnan(value := float(drawn[0, column])):
            continue
        low, high = map(float, np.nanquantile(drawn[:, column], [0.025, 0.975]))
        if high - low < 1e-9 and name not in COUNTS:
            # Every resample agrees, and would claim certainty. So allow for a share of unseen problems.
            unseen = _Z**2 / (float(problems[column]) + _Z**2)
            low, high = value - unseen * (value + paired), value + unseen * (1 - value)
        p = None if null is None else float(np.mean(np.abs(null[:, column]) >= abs(value) - 1e-9))
        found[name] = Estimate(value, min(low, value), max(high, value), int(problems[column]), p)
    return found


def estimate(rows: Sequence[Mapping[str, Ratio]]) -> Scores:
    """For one group, from each problem's ratios."""
    matrix = np.array([[part for ratio in row.values() for part in ratio] for row in rows], float)
    return scores(list(rows[0]), [resample(matrix)]) if rows else {}
