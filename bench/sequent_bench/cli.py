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
    model_options,
    read_model_options,
)
from sequent_prover.cli.problems import load_input, problem_options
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

    Example: sequent-bench solver scripts.jsonl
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
    """The client's CPU a turn, and its lag and memory with thousands of episodes in flight.

    Example: sequent-bench runtime --out runtime.json
    """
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
    """Rollout, grading and curation, beside two common harnesses, on a scripted server.

    Example: sequent-bench pipeline --latency 0.5
    """
    from sequent_bench.runtime.suite import measure_pipeline

    report(measure_pipeline(latency, 0.01 if quick else 1), **output)


@main.command()
@click.option("--seed", default=0, show_default=True, help="For the simulated episodes.")
@quick_option
@output_options
def box(seed: int, quick: bool, **output: Any) -> None:
    """The scheduler's levers on eight simulated GPUs, and what adaptive sampling yields.

    Example: sequent-bench box --plot box.png
    """
    from sequent_bench.box.suite import measure
    from sequent_bench.box.workloads import WORKLOADS

    report(measure(list(WORKLOADS)[: 1 if quick else None], 0.05 if quick else 1, seed), **output)


@main.command()
@click.argument("inputs", metavar="[PAIRS]...", nargs=-1, type=PATH)
@click.option("--workers", type=COUNT, help="For each checker.  [default: one for each core]")
@quick_option
@output_options
def answers(inputs: tuple[Path, ...], workers: int | None, quick: bool, **output: Any) -> None:
    """Our answer checker and math-verify, on files of labelled pairs and on generated ones.

    Example: sequent-bench answers HardVerify-Math.json
    """
    from sequent_bench.answers import measure

    report(measure(inputs, workers or usable_cores(), 10 if quick else 300), **output)


@main.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH)
@output_options
def evidence(inputs: tuple[Path, ...], **output: Any) -> None:
    """How many scripts are gold by our rule, and by the paper's.

    Example: sequent-bench evidence tests/fixtures/evidence.toml
    """
    from sequent_bench.evidence import measure

    report(measure(inputs), **output)


@main.command()
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", show_default=True, help="For SFT.")
@quick_option
@output_options
def train(model: str, quick: bool, **output: Any) -> None:
    """Our trainers and stock TRL, on the same traces of mixed length, and on one long DPO pair.

    Example: sequent-bench train --out train.json
    """
    from sequent_bench.train import measure

    report(measure(model, quick), **output)


@main.command()
@click.option("--episodes", type=COUNT, default=29_000, show_default=True, help="In the generated run.")
@click.option(
    "--tokens", type=COUNT, default=13_000, show_default=True, help="Each takes 12 bytes of disk, twice."
)
@click.option("--command", "commands", multiple=True, help="Time only this one, such as eval.")
@output_options
def reading(episodes: int, tokens: int, commands: tuple[str, ...], **output: Any) -> None:
    """The time and memory of each command that reads a run.

    Example: sequent-bench reading --episodes 2900
    """
    from sequent_bench.reading import measure

    report(measure(episodes, tokens, commands), **output)


@main.command()
@click.option("--episodes", type=COUNT, default=100_000, show_default=True, help="To play.")
@click.option("--seed", default=0, show_default=True, help="For the faults.")
@output_options
def faults(episodes: int, seed: int, **output: Any) -> None:
    """A rollout under every kind of fault. It fails if an episode is lost, doubled or graded wrong.

    Example: sequent-bench faults --episodes 5000
    """
    from sequent_bench.faults import measure

    report(measure(episodes, seed), **output)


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
    """Set two saved results side by side.

    Example: sequent-bench compare before.json after.json
    """
    first, second = results.read_result(before), results.read_result(after)
    tables = list(results.compare(first, second))
    if not tables:
        raise UserError(f"{before} ({first.suite}) and {after} ({second.suite}) have no figure in common")
    for table in tables:
        results.show(table)
    print_text(f"before: {first.machine}\nafter: {second.machine}")
