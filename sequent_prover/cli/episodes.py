"""`sequent problems` and `sequent rollout`."""

import re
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
    stacked,
    workers_option,
)
from sequent_prover.cli.solve import solver_options
from sequent_prover.files import read_text
from sequent_prover.problems.benchmarks import BENCHMARKS
from sequent_prover.problems.load import load_problems
from sequent_prover.problems.own import Columns
from sequent_prover.problems.problem import Problem
from sequent_prover.settings import Budget, Goal, RolloutSettings, Shard
from sequent_runtime.episode import EpisodeSettings
from sequent_runtime.models.base import ModelSettings, Sampling
from sequent_runtime.solver.limits import SolverLimits

problem_options = stacked(
    click.argument("inputs", nargs=-1, required=True),
    click.option("--benchmark", metavar="NAME", help=f"The files' layout: {', '.join(BENCHMARKS)}."),
    click.option("--limit", type=COUNT, help="Take only the first so many problems."),
    *(
        click.option(f"--{name}-column", metavar="NAME", help=f"Your file's column for `{name}`.")
        for name in Columns.__struct_fields__
    ),
)


def load_input(options: dict[str, Any]) -> list[Problem]:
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
    for problem in load_input(options):
        if as_json:
            print_json(problem)
        else:
            print_text(f"== {problem.benchmark} {problem.id}\n{problem.prompt}\n")
            print_text(f"Answer ({problem.kind}): {problem.answer}\n")


model_options = stacked(
    click.option(
        "--server",
        "servers",
        multiple=True,
        metavar="URL",
        help="May be repeated. Without it, --model runs in this process.",
    ),
    click.option(
        "--api", type=click.Choice(["sglang", "openai"]), help="[default: from the server's listing]"
    ),
    options_from(
        ModelSettings,
        model="A name on the server, or else a folder or hub id.",
        tokenizer="The server's tokenizer, if its own path is not valid here.",
        chat_template="A Jinja file to use in place of the model's template.",
        api_key_env="The environment variable that holds the key.",
    ),
    options_from(
        Sampling,
        temperature="0 is greedy.",
        top_p="Nucleus sampling.",
        top_k="Sample from only so many tokens.",
        max_tokens="Tokens for each turn.",
    ),
    click.option("--system-prompt", "prompt_file", type=PATH, help="A text file to use in place of ours."),
)
episode_options = options_from(
    EpisodeSettings,
    max_turns="Turns for each episode.",
    reminders="Reminders in a row after turns with no tool call.",
    output_chars="How much of the solver's output the model sees.",
)


def read_model_options(options: dict[str, Any]) -> tuple[ModelSettings, RolloutSettings]:
    prompt = read_text(options["prompt_file"]).strip() if options["prompt_file"] else None
    return build(ModelSettings, options), build(
        RolloutSettings,
        options | {"system_prompt": prompt},
        sampling=build(Sampling, options),
        episode=build(EpisodeSettings, options),
        solver=build(SolverLimits, options),
    )


def _read_shard(context: click.Context, option: click.Parameter, text: str | None) -> Shard | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)) or int(found[1]) >= int(found[2]):
        raise click.BadParameter("expected I/N with I from 0 to N-1, such as 0/4")
    return Shard(int(found[1]), int(found[2]))


@click.command()
@problem_options
@click.option("--out", required=True, type=PATH, help="The run's folder.")
@model_options
@click.option("-k", type=COUNT, help="Exactly so many episodes for each problem.  [default: 4]")
@click.option("--gold", type=COUNT, help="In place of -k: sample each problem until so many are gold.")
@click.option("--pairs", is_flag=True, help="In place of -k: also seek a lesser trace to pair with gold.")
@click.option(
    "--max-samples", type=COUNT, help="With --gold, the most for a problem.  [default: 4 + 4 x gold]"
)
@options_from(
    Budget,
    token_budget="Start no episode that would take the run's generated tokens past this.",
    time_budget="Start no episode after so many seconds.",
)
@click.option(
    "--shard", metavar="I/N", callback=_read_shard, help="Play every Nth problem, from I (0 to N-1)."
)
@options_from(RolloutSettings, seed="Each episode's seed is derived from it.")
@episode_options
@solver_options
@click.option("--concurrency", type=COUNT, help="Episodes in flight.  [default: from the server's load]")
@workers_option
@options_from(
    ModelSettings,
    retry_seconds="How long a request waits out a server's faults.",
    outage_seconds="How long the run waits when every server is down.",
)
@json_option
def rollout(out: Path, concurrency: int | None, workers: int | None, as_json: bool, **options: Any) -> None:
    """Play and grade episodes. The same command resumes.

    Example: sequent rollout problems.csv --server http://127.0.0.1:30000 -k 4 --out runs/first
    """
    from sequent_prover.rollout import rollout as play
    from sequent_runtime.tasks import run

    if options["gold"] or options["pairs"] or options["max_samples"]:
        if options["k"]:
            raise click.UsageError(
                "-k fixes the number of samples, so it goes with no --gold, --pairs or --max-samples"
            )
        goal = build(Goal, options)
        options |= {"goal": goal, "k": goal.gold}
    (model, settings), budget = read_model_options(options), build(Budget, options)
    summary = run(
        play(
            load_input(options), model, settings, out, budget=budget, concurrency=concurrency, workers=workers
        )
    )
    if as_json:
        print_json(summary)
        return
    print_text(f"{out}: " + ", ".join(f"{count} {tier}" for tier, count in summary.tiers.items()))
    covered = f"{summary.problems_with_gold} of {summary.problems} problems have a gold trace"
    print_text(f"{covered}, for {summary.completion_tokens:,} generated tokens")
    if summary.unplayed:
        print_text(
            f"The budget ran out with {summary.unplayed} episodes to go. A larger one resumes the run."
        )
