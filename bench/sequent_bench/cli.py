"""The `sequent-bench` command."""

from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import click

from sequent_bench import results
from sequent_bench.families import FAMILIES, generate
from sequent_bench.results import Result, Table
from sequent_prover.cli.common import COUNT, PATH, Commands, json_option, print_json, print_text
from sequent_prover.cli.solve import read_scripts
from sequent_prover.folders import write_json
from sequent_runtime.errors import UserError
from sequent_runtime.sandbox.capacity import usable_cores
from sequent_runtime.tasks import run

quick_option = click.option("--quick", is_flag=True, help="A small run, to see that it works.")


@click.group(cls=Commands)
def main() -> None:
    """Time Sequent-Prover beside its baselines, on this machine.

    Example: sequent-bench solver --out solver.json --plot solver.png
    """


def output_options(command: Callable[..., Any]) -> Any:
    command = click.option("--out", type=PATH, help="Save the result as JSON, for `compare`.")(command)
    command = click.option("--plot", type=PATH, help="Draw the result in a .png, .svg or .pdf file.")(command)
    return json_option(command)


def report(tables: AsyncIterator[Table], *, out: Path | None, plot: Path | None, as_json: bool) -> None:
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UserError(f"{plot}: a plot is a .png, .svg or .pdf file")
    for path in filter(None, (out, plot)):
        path.parent.mkdir(parents=True, exist_ok=True)
    suite = click.get_current_context().info_name or ""
    result = Result(suite=suite, machine=results.describe_machine(), tables=[])

    async def collect() -> None:
        async for table in tables:
            result.tables.append(table)
            if not as_json:
                results.show(table)

    run(collect())
    print_json(result) if as_json else print_text(result.machine)
    if out:
        write_json(out, result)
    if plot:
        results.plot(result, plot)


@main.command()
@click.argument("inputs", nargs=-1, type=PATH)
@click.option("--workers", type=COUNT, help="For each way of solving.  [default: one for each core]")
@click.option("--seed", default=0, show_default=True, help="For the generated scripts.")
@quick_option
@output_options
def solver(inputs: tuple[Path, ...], workers: int | None, seed: int, quick: bool, **output: Any) -> None:
    """Our Z3 pool, a process a script, and a pool of fresh contexts.

    Each of INPUTS is a workload of your own, such as a JSONL file of scripts.
    Seven generated families follow.
    """
    from sequent_bench.solver import measure

    workloads = {path.name: [script for _, script in read_scripts(path)] for path in inputs}
    workloads |= {family: generate(family, 6 if quick else 200, seed) for family in FAMILIES}
    report(measure(workloads, workers or usable_cores(), scale=0.02 if quick else 1), **output)


@main.command()
@click.argument("before", type=PATH)
@click.argument("after", type=PATH)
def compare(before: Path, after: Path) -> None:
    """Set two saved results side by side."""
    first, second = results.read_result(before), results.read_result(after)
    tables = list(results.compare(first, second))
    if not tables:
        raise UserError(f"{before} ({first.suite}) and {after} ({second.suite}) have no figure in common")
    for table in tables:
        results.show(table)
    print_text(f"before: {first.machine}\nafter: {second.machine}")
