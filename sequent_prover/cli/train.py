"""`sequent train` and `sequent run`."""

import tempfile
from pathlib import Path
from typing import Any

import click
import msgspec

from sequent_prover.cli.common import PATH, Decorator, build, options_from, print_tables, print_text, stacked
from sequent_prover.cli.episodes import episode_options, method_options, prompt_option, read_model_options
from sequent_prover.cli.problems import load_held_out, load_input, problem_options
from sequent_prover.cli.solve import solver_options
from sequent_prover.cli.verifier import read_verifier, reward_options, template_option, verifier_options
from sequent_prover.training.settings import OnlineSettings, VerifierTraining
from sequent_runtime.serving.settings import ServeSettings
from sequent_training.settings import DpoSettings, Machine, SftSettings, TrainSettings


def _trainer_options(kind: type[TrainSettings], **helps: str) -> Decorator:
    if issubclass(kind, SftSettings):
        helps |= {
            "epochs": "Passes over the data.",
            "accumulation": "Batches for each update.",
            "max_length": "The most tokens in a trace.  [default: the model's context]",
            "drop_overlong": "Leave out and count longer traces, instead of stopping.",
        }
    return stacked(
        click.option("--model", required=True, help="The student: a folder or a hub id."),
        click.option("--out", required=True, type=PATH, help="The folder for the trained model."),
        click.option("--chat-template", help="A Jinja file to use in place of the model's template."),
        options_from(
            kind,
            **helps,
            learning_rate="At its peak.",
            schedule="Of the learning rate.",
            warmup="The share of the steps.",
            batch_size="Rows on each device at once.",
            lora_rank="Train LoRA, and merge it at the end.",
            seed="For the order of the data.",
        ),
        options_from(
            Machine,
            gpus="Such as 0-3,6.",
            processes="On a machine with no GPU.  [default: 1]",
            ddp="Keep the whole model on each GPU, in place of FSDP.",
            checkpoint_minutes="Between the checkpoints from which the same command resumes.",
        ),
        click.option(
            "--activation-checkpointing/--no-activation-checkpointing",
            default=None,
            help="[default: on a GPU]",
        ),
        click.option(
            "--report-to", multiple=True, type=click.Choice(["tensorboard", "wandb"]), help="Log there too."
        ),
    )


def _train_offline(kind: type[SftSettings], data: Path, options: dict[str, Any]) -> None:
    from sequent_prover.training.offline import train_offline

    settings, machine = build(kind, options), build(Machine, options)
    train_offline(data, options["model"], options["chat_template"], settings, machine, options["out"])
    print_text(str(options["out"]))


@click.group()
def train() -> None:
    """Run one training stage. The same command resumes.

    Example: sequent train sft data/first --model Qwen/Qwen3-4B --out models/first
    """


@train.command()
@click.argument("data", type=PATH)
@_trainer_options(SftSettings)
def sft(data: Path, **options: Any) -> None:
    """Fine-tune on gold traces, with only the model's own tokens in the loss.

    DATA is a folder from `sequent curate`, or its sft.jsonl.

    Example: sequent train sft data/first --model Qwen/Qwen3-4B --out models/first
    """
    _train_offline(SftSettings, data, options)


@train.command()
@click.argument("data", type=PATH)
@_trainer_options(
    DpoSettings, beta="How near it stays to where it starts.", sft_weight="Of an SFT loss on the chosen."
)
def dpo(data: Path, **options: Any) -> None:
    """Prefer gold traces to lesser ones, with the solver's output masked on both sides.

    DATA is a folder from `sequent curate`, or its dpo.jsonl.

    Example: sequent train dpo data/first --model models/first --out models/second
    """
    _train_offline(DpoSettings, data, options)


@train.command()
@problem_options
@click.option(
    "--hold-out", multiple=True, metavar="INPUT", help="Evaluation problems, whose overlap is left out."
)
@click.option(
    "--server",
    "servers",
    multiple=True,
    metavar="URL",
    help="A running SGLang. Without it, they are launched.",
)
@options_from(ServeSettings, command="SGLang's command.", tp="GPUs for each server that is launched.")
@_trainer_options(
    OnlineSettings,
    rollout_gpus="The GPUs that only serve.  [default: all serve and train, in turn]",
    steps="Rollouts.",
    prompts="Problems in each step.",
    group_size="Episodes for each problem.",
    updates="For each step.",
    refills="Times that a step may replace groups of equal rewards.",
    temperature="For sampling, and for the loss.",
    max_tokens="Tokens for each turn.",
    clip="On the ratio of probabilities.",
    beta="Of the KL to the first model.",
    entropy="Of the entropy bonus.",
    evidence_weight="The share of the reward that needs a gold trace.",
    reward="MODULE:FUNCTION of a trajectory and our reward.",
)
@prompt_option
@method_options
@verifier_options
@reward_options
@episode_options
@solver_options
def grpo(model: str, out: Path, hold_out: tuple[str, ...], **options: Any) -> None:
    """Train on the model's own episodes, played through SGLang with its latest weights.

    A server of your own needs its admin key in $SGLANG_ADMIN_API_KEY, and has its weights replaced.

    Example: sequent train grpo problems.csv --model models/second --out models/third
    """
    from sequent_prover.problems.overlap import without_overlap
    from sequent_prover.training.online import Online

    problems = without_overlap(load_input(options), load_held_out(hold_out, options))
    Online(
        problems,
        model,
        options["chat_template"],
        build(OnlineSettings, options),
        read_model_options(options)[1],
        read_verifier(options),
        build(Machine, options),
        out,
        options["servers"],
        build(ServeSettings, options),
    ).train()
    print_text(str(out))


@train.command()
@click.argument("data", type=PATH)
@template_option
@_trainer_options(VerifierTraining)
def verifier(data: Path, verifier_template: str | None, **options: Any) -> None:
    """Teach a small model to say whether two answers are the same.

    DATA is a folder from `sequent verifier split`, or a file of labelled pairs.

    Example: sequent train verifier data/verifier --model Qwen/Qwen2.5-1.5B-Instruct --out models/verifier
    """
    from sequent_prover.verifier.dataset import training_rows
    from sequent_prover.verifier.pairs import read_pairs
    from sequent_prover.verifier.prompts import load_prompt

    pairs = read_pairs([data / "train.jsonl" if data.is_dir() else data], labelled=True)
    with tempfile.TemporaryDirectory() as folder:
        rows = training_rows(pairs, load_prompt(verifier_template, options["model"]))
        (path := Path(folder) / "pairs.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(rows))
        _train_offline(VerifierTraining, path, options)


@click.command()
@click.argument("recipe")
@click.option("--out", required=True, type=PATH, help="The folder for every stage's results.")
@click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a setting, such as sft.epochs=3."
)
@click.option("--dry-run", is_flag=True, help="Check the recipe and its inputs, and print the plan.")
def run(recipe: str, out: Path, overrides: tuple[str, ...], dry_run: bool) -> None:
    """Run every stage of a recipe. The same command resumes, and a changed setting redoes what depends on it.

    RECIPE is a TOML file, or one of cpu, cpu-long, paper-4b, paper-9b, paper-27b, answer-only and tinyv.

    Example: sequent run cpu --out runs/cpu --dry-run
    """
    from sequent_prover.evaluation.layout import accuracy_table
    from sequent_prover.recipes.memory import memory_lines
    from sequent_prover.recipes.recipe import load_recipe
    from sequent_prover.recipes.stages import Stages, describe

    settings = load_recipe(recipe, overrides)
    plan = Stages(settings, out, dry_run=dry_run)
    if not dry_run:
        print_tables([accuracy_table(plan.run())])
        return
    for step in plan.steps:
        print_text(f"{step.folder}: {describe(step)}")
    print_text("\n".join(memory_lines(settings)))
