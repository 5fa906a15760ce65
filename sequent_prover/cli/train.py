"""`sequent train` and `sequent run`."""

from pathlib import Path
from typing import Any

import click

from sequent_prover.cli.common import PATH, build, options_from, print_text
from sequent_prover.cli.data import print_scores
from sequent_training.settings import SftSettings


@click.group()
def train() -> None:
    """Run one training stage.

    Example: sequent train sft data/first --model Qwen/Qwen3-4B --out models/first
    """


@train.command()
@click.argument("data", type=PATH)
@click.option("--model", required=True, help="The student: a folder or a hub id.")
@click.option("--out", required=True, type=PATH, help="The folder for the trained model.")
@click.option("--chat-template", help="A Jinja file to use in place of the model's template.")
@options_from(
    SftSettings,
    epochs="Passes over the data.",
    learning_rate="At its peak.",
    batch_size="Traces on each device at once.",
    accumulation="Batches for each update.",
    max_length="The most tokens in a trace.  [default: the model's context]",
    drop_overlong="Leave out and count longer traces, instead of stopping.",
    seed="For the order of the data.",
)
def sft(data: Path, model: str, out: Path, chat_template: str | None, **options: Any) -> None:
    """Fine-tune on gold traces, with only the model's own tokens in the loss.

    DATA is a folder from `sequent curate`, or its sft.jsonl.

    Example: sequent train sft data/first --model Qwen/Qwen3-4B --out models/first
    """
    from sequent_prover.training import run_sft

    run_sft(data, model, chat_template, build(SftSettings, options), out)
    print_text(str(out))


@click.command()
@click.argument("recipe")
@click.option("--out", required=True, type=PATH, help="The folder for every stage's results.")
@click.option("--dry-run", is_flag=True, help="Check the recipe and its inputs, and print the plan.")
def run(recipe: str, out: Path, dry_run: bool) -> None:
    """Run every stage of a recipe. The same command resumes.

    RECIPE is a TOML file, or the name of a shipped recipe.

    Example: sequent run cpu --out runs/cpu
    """
    from sequent_prover.recipes.recipe import load_recipe
    from sequent_prover.recipes.stages import Stages

    plan = Stages(load_recipe(recipe), out)
    if dry_run:
        for step in plan.steps:
            print_text(f"{out / step.folder}: {plan.describe(step)}")
    else:
        print_scores({name: report.overall for name, report in plan.run().items()})
