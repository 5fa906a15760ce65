"""Our answer checker beside math-verify, each with a process for every core."""

import logging
import multiprocessing
import random
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from sequent_bench.results import Table
from sequent_prover.answers.checker import open_checker
from sequent_prover.verifier.pairs import Pair, read_pairs
from sequent_prover.verifier.rewrites import near_misses, rewrites
from sequent_runtime.tasks import in_order

_GOLDS = (
    r"{a}{b}",
    r"\frac{{{a}}}{{{b}{c}}}",
    r"{a}\sqrt{{{b}}}+{c}",
    r"\frac{{{a}\pi}}{{{b}}}",
    r"{a}x^{{2}}+{b}x",
    r"({a}, -{b})",
    r"-{a}, {b}, 1{c}",
    r"{a}{b}^{{\circ}}",
)
_WARM_UP = [Pair("", f"x^{n} + \\frac{{1}}{{\\sqrt{n}}}", f"(\\sin x, {n})") for n in range(2, 66)]


def generated_pairs(golds: int) -> list[Pair]:
    rng = random.Random(0)
    filled = (rng.choice(_GOLDS).format(**{name: rng.randint(2, 9) for name in "abc"}) for _ in range(golds))
    return [
        Pair("", gold, rng.choice(list(answers)), same)
        for gold in filled
        for same, answers in ((True, rewrites(gold)), (False, near_misses(gold, rng)))
    ]


async def measure(paths: Sequence[Path], workers: int, golds: int) -> AsyncIterator[Table]:
    """Both are warm, on other pairs. Each pair is then checked once, so no cache helps either."""
    workloads = {path.name: read_pairs([path], labelled=True) for path in paths} | {
        "generated": generated_pairs(golds)
    }
    for name, pairs in workloads.items():
        accepted: list[object] = []
        async with open_checker(workers) as checker:
            await in_order(lambda pair: checker.check(pair.problem, pair.answer), _WARM_UP * 20, id)
            start = time.perf_counter()
            await in_order(lambda pair: checker.check(pair.problem, pair.answer), pairs, accepted.append)
            table = Table(f"{name}, {len(pairs)} pairs", {"ours": _row(pairs, accepted, start)})
        if find_spec("math_verify"):
            with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as peers:
                list(peers.map(_math_verify, _WARM_UP))
                start = time.perf_counter()
                table.rows["math-verify"] = _row(
                    pairs, list(peers.map(_math_verify, pairs, chunksize=4)), start
                )
        else:
            table.note = "pip install math-verify to time it too."
        yield table


def _math_verify(pair: Pair) -> bool:
    from math_verify import parse, verify

    logging.disable()
    return bool(verify(parse(f"\\boxed{{{pair.gold}}}"), parse(f"\\boxed{{{pair.answer}}}")))


def _row(pairs: Sequence[Pair], accepted: Sequence[object], start: float) -> dict[str, float]:
    row = {"pairs/s": len(pairs) / (time.perf_counter() - start)}
    for name, label in (("recall %", True), ("false positives %", False)):
        if some := [
            bool(each) for pair, each in zip(pairs, accepted, strict=True) if pair.equivalent is label
        ]:
            row[name] = 100 * sum(some) / len(some)
    return row
