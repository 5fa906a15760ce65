"""The `sequent-bench` command."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import click

from sequent_bench import results
from sequent_bench.results import Result, Table
from sequent_bench.solver.families import FAMILIES, generate
from sequent_prover.cli.common import (
    COUNT,
    PATH,
    Commands,
    json_option,
    options_from,
    print_json,
    print_text,
    stacked,
)
from sequent_prover.cli.episodes import (
    episode_options,
    load_input,
    model_options,
    problem_options,
    read_model_options,
)
from sequent_prover.cli.solve import read_scripts
from sequent_prover.folders import write_json
from sequent_prover.runs import trajectory_files
from sequent_prover.settings import RolloutSettings
from sequent_runtime.errors import UserError
from sequent_runtime.sandbox.capacity import usable_cores
from sequent_runtime.tasks import run

quick_option = click.option("--quick", is_flag=True, help="A small run, to see that it works.")
output_options = stacked(
    json_option,
    click.option("--plot", type=PATH, help="Draw the result in a .png, .svg or .pdf file."),
    click.option("--out", type=PATH, help="Save the result as JSON, for `compare`."),
)


@click.group(cls=Commands)
def main() -> None:
    """Time Sequent-Prover beside its baselines, on this machine.

    Example: sequent-bench solver --out solver.json --plot solver.png
    """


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
    from sequent_bench.solver.suite import measure

    workloads = {path.name: [script for _, script in read_scripts(path)] for path in inputs}
    workloads |= {family: generate(family, 6 if quick else 200, seed) for family in FAMILIES}
    report(measure(workloads, workers or usable_cores(), scale=0.02 if quick else 1), **output)


@main.command()
@click.option(
    "--peer",
    "peers",
    multiple=True,
    metavar="NAME=COMMAND",
    help="Another runtime to time. {url}, {port}, {episodes} and {concurrency} are filled in.",
)
@quick_option
@output_options
def runtime(peers: tuple[str, ...], quick: bool, **output: Any) -> None:
    """The client's CPU a turn, and its lag and memory with thousands of episodes in flight."""
    from sequent_bench.runtime.suite import measure_runtime

    named = {name: command for name, _, command in (peer.partition("=") for peer in peers)}
    if not all(named.values()):
        raise UserError("a --peer is NAME=COMMAND")
    report(measure_runtime(named, 0.01 if quick else 1), **output)


@main.command()
@click.option(
    "--latency", type=click.FloatRange(0), default=0.2, help="A turn's median seconds.  [default: 0.2]"
)
@quick_option
@output_options
def pipeline(latency: float, quick: bool, **output: Any) -> None:
    """Rollout, grading and curation, beside two common harnesses, on a scripted server."""
    from sequent_bench.runtime.suite import measure_pipeline

    report(measure_pipeline(latency, 0.01 if quick else 1), **output)


@main.command()
@click.option("--seed", default=0, show_default=True, help="For the simulated episodes.")
@quick_option
@output_options
def box(seed: int, quick: bool, **output: Any) -> None:
    """The scheduler's levers on eight simulated GPUs, and what adaptive sampling yields."""
    from sequent_bench.box.suite import measure
    from sequent_bench.box.workloads import WORKLOADS

    report(measure(list(WORKLOADS)[: 1 if quick else None], 0.05 if quick else 1, seed), **output)


@main.command()
@problem_options
@model_options
@options_from(RolloutSettings, k="Episodes for each problem.")
@episode_options
@click.option("--levels", default="64,128,256,512,1024", show_default=True, help="The concurrencies to try.")
@output_options
def tune(levels: str, out: Path | None, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Sweep your own server, and recommend settings. Each level plays three episodes for each in flight.

    Example: sequent-bench tune problems.csv --server http://127.0.0.1:30000
    """
    from sequent_bench.tune import tune as sweep

    numbers = [COUNT(level) for level in levels.split(",")]
    report(
        sweep(load_input(options), *read_model_options(options), numbers), out=out, plot=plot, as_json=as_json
    )


@main.command()
@click.argument("runs", nargs=-1, required=True, type=PATH)
@click.option("--trace", type=PATH, help="Write a trace that ui.perfetto.dev opens.")
@output_options
def profile(runs: tuple[Path, ...], trace: Path | None, **output: Any) -> None:
    """Where a run's time went: queue, prefill, decode, solver and runtime.

    Example: sequent-bench profile runs/first --trace first.json
    """
    from sequent_bench.profile import profile as account

    report(account([file for path in runs for file in trajectory_files(path)], trace), **output)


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
