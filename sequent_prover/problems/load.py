"""From inputs to problems, all checked before any is used."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec

from sequent_prover.files import Row, read_rows, table_format
from sequent_prover.problems import syllogisms
from sequent_prover.problems.benchmarks import BENCHMARKS
from sequent_prover.problems.own import Columns, read_own
from sequent_prover.problems.problem import Problem, fingerprint
from sequent_runtime.errors import UserError

MAX_PROMPT_CHARS = 1_000_000
GENERATED_PREFIX = "syllogisms:"

_GENERATED = re.compile(rf"{GENERATED_PREFIX}({'|'.join(syllogisms.SPLITS)}):([1-9][0-9]{{0,5}})")


def load_problems(
    inputs: Sequence[str], benchmark: str | None = None, columns: Columns | None = None
) -> list[Problem]:
    """Each input is a file, or generated problems such as `syllogisms:train:500`."""
    if benchmark and benchmark not in BENCHMARKS:
        known = ", ".join(BENCHMARKS)
        raise UserError(f"there is no benchmark {benchmark!r}, only {known}. Leave it out for your own file")
    problems = []
    places: dict[tuple[str, str], str] = {}
    repeats: Counter[tuple[str, str]] = Counter()
    for source in inputs:
        for place, problem in _read(source, benchmark, columns or Columns()):
            if len(problem.prompt) > MAX_PROMPT_CHARS:
                raise UserError(f"{place}: the problem is over the limit of {MAX_PROMPT_CHARS:,} characters")
            if not problem.id:
                # From the text, so that an id survives the sorting and filtering of its file.
                digest = fingerprint([problem.question, problem.options])
                repeats[problem.benchmark, digest] += 1
                count = repeats[problem.benchmark, digest]
                problem = msgspec.structs.replace(problem, id=digest if count == 1 else f"{digest}-{count}")
            if first := places.get(problem.key):
                raise UserError(f"{place}: the id {problem.id!r} is already used at {first}")
            places[problem.key] = place
            problems.append(problem)
    return problems


def _read(source: str, benchmark: str | None, columns: Columns) -> Iterator[tuple[str, Problem]]:
    if source.startswith(GENERATED_PREFIX):
        if not (spec := _GENERATED.fullmatch(source)):
            raise UserError(
                f"{source}: expected syllogisms:train:COUNT or syllogisms:test:COUNT, under a million"
            )
        yield from ((source, problem) for problem in syllogisms.generate(spec[1], int(spec[2])))
        return
    path = Path(source)
    rows = read_rows(path, BENCHMARKS[benchmark].signature if benchmark else columns.required)
    benchmark = benchmark or _recognise(path, rows[0], columns)
    read = BENCHMARKS[benchmark].read if benchmark else partial(read_own, columns=columns)
    name = benchmark or path.name[: path.name.lower().rindex(table_format(path))]
    for row in rows:
        for problem in read(row):
            yield row.place, msgspec.structs.replace(problem, benchmark=name)


def _recognise(path: Path, row: Row, columns: Columns) -> str | None:
    if all(map(row.has, columns.required)):
        return None
    known = (
        name
        for name, benchmark in BENCHMARKS.items()
        if all(map(row.has, benchmark.signature)) or name == path.parent.name
    )
    return next(known, None)
