"""`sequent problems` and `sequent rollout`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sequent_prover.cli.common import (
    COUNT,
    PATH,
    build,
    json_option,
    options_from,
    print_json,
    print_text,
    workers_option,
)
from sequent_prover.cli.solve import solver_options
from sequent_prover.files import read_text
from sequent_prover.problems.benchmarks import BENCHMARKS
from sequent_prover.problems.load import load_problems
from sequent_prover.problems.own import Columns
from sequent_prover.problems.problem import Problem
from sequent_prover.settings import RolloutSettings
from sequent_runtime.episode import EpisodeSettings
from sequent_runtime.models.base import ModelSettings, Sampling
from sequent_runtime.solver.limits import SolverLimits


def problem_options(command: Callable[..., Any]) -> Any:
    for name in reversed(Columns.__struct_fields__):
        command = click.option(f"--{name}-column", metavar="NAME", help=f"Your file's column for `{name}`.")(
            command
        )
    command = click.option("--limit", type=COUNT, help="Take only the first so many problems.")(command)
    command = click.option(
        "--benchmark", metavar="NAME", help=f"The files' layout: {', '.join(BENCHMARKS)}."
    )(command)
    return click.argument("inputs", nargs=-1, required=True)(command)


def _load(options: dict[str, Any]) -> list[Problem]:
    columns = build(Columns, {name: options[f"{name}_column"] for name in Columns.__struct_fields__})
    return load_problems(options["inputs"], options["benchmark"], columns)[: options["limit"]]


@click.command()
@problem_options
@json_option
def problems(as_json: bool, **options: Any) -> None:
    """Show problems as they are loaded.

    INPUTS are JSONL, JSON, CSV or Parquet files, or generated problems.

    Example: sequent problems syllogisms:test:3
    """
    for problem in _load(options):
        if as_json:
            print_json(problem)
        else:
            print_text(f"== {problem.benchmark} {problem.id}\n{problem.prompt}\n")
            print_text(f"Answer ({problem.kind}): {problem.answer}\n")


@click.command()
@problem_options
@click.option("--out", required=True, type=PATH, help="The run's folder.")
@click.option(
    "--server",
    "servers",
    multiple=True,
    metavar="URL",
    help="May be repeated. Without it, --model runs in this process.",
)
@click.option("--api", type=click.Choice(["sglang", "openai"]), help="[default: from the server's listing]")
@options_from(
    ModelSettings,
    model="A name on the server, or else a folder or hub id.",
    tokenizer="The server's tokenizer, if its own path is not valid here.",
    chat_template="A Jinja file to use in place of the model's template.",
    api_key_env="The environment variable that holds the key.",
    retry_seconds="How long a request waits out a server's faults.",
)
@options_from(RolloutSettings, k="Episodes for each problem.", seed="Each episode's seed is derived from it.")
@options_from(
    Sampling,
    temperature="0 is greedy.",
    top_p="Nucleus sampling.",
    top_k="Sample from only so many tokens.",
    max_tokens="Tokens for each turn.",
)
@options_from(
    EpisodeSettings,
    max_turns="Turns for each episode.",
    reminders="Reminders in a row after turns with no tool call.",
    output_chars="How much of the solver's output the model sees.",
)
@click.option("--system-prompt", "prompt_file", type=PATH, help="A text file to use in place of ours.")
@solver_options
@click.option(
    "--concurrency", type=COUNT, help="Episodes in flight.  [default: 128 for each SGLang rank, else 64]"
)
@workers_option
def rollout(
    out: Path, prompt_file: Path | None, concurrency: int | None, workers: int | None, **options: Any
) -> None:
    """Play and grade episodes. The same command resumes.

    Example: sequent rollout problems.csv --server http://127.0.0.1:30000 -k 4 --out runs/first
    """
    from sequent_prover.rollout import rollout as play
    from sequent_runtime.tasks import run

    settings = build(
        RolloutSettings,
        options | {"system_prompt": read_text(prompt_file).strip() if prompt_file else None},
        sampling=build(Sampling, options),
        episode=build(EpisodeSettings, options),
        solver=build(SolverLimits, options),
    )
    model = build(ModelSettings, options)
    progress = run(play(_load(options), model, settings, out, concurrency=concurrency, workers=workers))
    print_text(f"{out}: " + ", ".join(f"{count} {tier}" for tier, count in progress.outcomes.items()))
