"""`sequent rollout` and `sequent ask`."""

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
from sequent_prover.cli.problems import load_input, problem_options
from sequent_prover.cli.solve import solver_options
from sequent_prover.cli.verifier import read_verifier, verifier_options
from sequent_prover.files import read_text
from sequent_prover.settings import Budget, Goal, RolloutSettings, Shard
from sequent_runtime.episode import EpisodeSettings
from sequent_runtime.models.base import ModelSettings, Sampling
from sequent_runtime.solver.limits import SolverLimits
from sequent_runtime.terminal import counted

prompt_option = click.option(
    "--system-prompt", "prompt_file", type=PATH, help="A text file to use in place of ours."
)
evidence_option = options_from(RolloutSettings, evidence="The rule that makes a trace gold.")
method_options = stacked(
    options_from(RolloutSettings, no_solver="No tools: one turn, with the answer in \\boxed{}."),
    evidence_option,
)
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
    prompt_option,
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
@method_options
@verifier_options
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
            load_input(options),
            model,
            settings,
            out,
            budget=budget,
            verifier=read_verifier(options),
            concurrency=concurrency,
            workers=workers,
        )
    )
    if as_json:
        print_json(summary)
        return
    print_text(f"{out}: {counted(summary.tiers.items())}")
    covered = f"{summary.problems_with_gold} of {summary.problems} problems have a gold trace"
    print_text(f"{covered}, for {summary.completion_tokens:,} generated tokens")
    if summary.unplayed:
        print_text(
            f"The budget ran out with {summary.unplayed} episodes to go. A larger one resumes the run."
        )


@click.command()
@click.argument("question")
@click.option("--option", "choices", multiple=True, help="One of the answers to choose from. Repeat it.")
@model_options
@options_from(RolloutSettings, seed="For sampling.")
@episode_options
@solver_options
@json_option
def ask(question: str, choices: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Get one answer, with the script and verdict that back it. A QUESTION of - is read from standard input.

    Example: sequent ask "Ann is older than Bo. Is Bo older than Ann?" --server http://127.0.0.1:30000
    """
    from rich.console import Console

    from sequent_prover.reading.ask import ask as answer
    from sequent_prover.reading.show import print_script
    from sequent_runtime.tasks import run

    text = read_text(Path("-")) if question == "-" else question.encode(errors="replace").decode()
    if not text.strip() or len(choices) == 1 or len(choices) > 26:
        raise click.UsageError("give a question, with no --option or with 2 to 26")
    result = run(answer(text.strip(), choices, *read_model_options(options)))
    if as_json:
        print_json(result)
        return
    print_text(f"Answer: {result.answer or 'none'}")
    for call in result.scripts:
        print_text("\nScript:")
        print_script(Console(soft_wrap=True), call.script)
        print_text(f"\nZ3:\n{call.output.rstrip()}")
    reasons = "; ".join(result.reasons)
    if not result.verified:
        print_text(f"\nThe answer is unverified: {reasons}.")
    elif result.fit == "untold":
        print_text(f"\nBacked by a verdict ({reasons}). Read the script to see that it shows this answer.")
    else:
        print_text(f"\nVerified ({reasons}). Read the script to see that it means what you asked.")
