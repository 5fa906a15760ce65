"""`sequent solve`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from sequent_prover.cli.common import (
    PATH,
    build,
    json_option,
    options_from,
    print_json,
    print_text,
    workers_option,
)
from sequent_prover.files import TABLE_FORMATS, Row, json_rows, read_rows, read_text, table_format
from sequent_runtime.solver.limits import SolverLimits

solver_options = options_from(
    SolverLimits,
    timeout="CPU seconds for each script.",
    memory="Megabytes for each script.",
    rlimit="Z3's steps for each check: a budget that repeats across machines.",
)


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH)
@solver_options
@workers_option
@json_option
def solve(inputs: tuple[Path, ...], workers: int | None, as_json: bool, **options: Any) -> None:
    """Run SMT-LIB scripts in the sandbox.

    INPUTS are .smt2 files, JSONL files with `script` and `id`, or - for either on standard input.

    Example: sequent solve puzzle.smt2 --json
    """
    from sequent_runtime.solver.pool import SolverPool
    from sequent_runtime.tasks import run

    limits = build(SolverLimits, options)
    scripts = [script for path in inputs for script in read_scripts(path)]

    async def solve_all() -> None:
        names = (name for name, _ in scripts)
        async with SolverPool(workers=workers, **msgspec.structs.asdict(limits)) as pool:
            async for result in pool.solve_all(text for _, text in scripts):
                if as_json:
                    print_json(
                        {
                            "id": next(names),
                            "status": result.status,
                            "verdicts": result.verdicts,
                            "output": result.output,
                        }
                    )
                else:
                    print_text(f"== {next(names)}: {result.status}\n{result.output}".rstrip())

    run(solve_all())


def read_scripts(path: Path) -> Iterator[tuple[str, str]]:
    """Each script's id and text."""
    if table_format(path) in TABLE_FORMATS:
        yield from map(_script, read_rows(path, ["script"]))
    elif (text := read_text(path)).lstrip().startswith("{"):
        yield from map(_script, json_rows(path, text))
    else:
        yield str(path).encode(errors="replace").decode(), text


def _script(row: Row) -> tuple[str, str]:
    script = row.fields.get("script")  # As it is, since its blank lines count in Z3's messages.
    if not isinstance(script, str):
        row.require("script")
        raise row.error("the field 'script' should be text")
    return row.text("id") if row.has("id") else row.place, script
