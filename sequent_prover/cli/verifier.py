"""`sequent check`, and `sequent verifier` with the commands that make and judge a verifier model."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sequent_prover.cli.common import (
    COUNT,
    PATH,
    build,
    json_option,
    options_from,
    print_json,
    print_tables,
    print_text,
    stacked,
    workers_option,
)
from sequent_prover.cli.problems import load_input, problem_options
from sequent_prover.verifier.settings import VerifierSettings
from sequent_runtime.terminal import counted

if TYPE_CHECKING:
    from sequent_prover.verifier.scoring import Checked

template_option = click.option(
    "--verifier-template", metavar="FILE", help="The verifier's prompt: a text file, or TinyV's JSON file."
)
verifier_options = stacked(
    click.option(
        "--verifier",
        metavar="MODEL",
        help="For answers that the rules leave open: URL, URL#NAME, folder or hub id.",
    ),
    template_option,
    click.option("--verifier-max-tokens", type=COUNT, help="For its reply.  [default: 4096]"),
)
reward_options = options_from(
    VerifierSettings, mode="How the verifier and the rules make a reward.", weight="Of the verifier's yes."
)
_pairs_argument = click.argument("files", metavar="PAIRS...", nargs=-1, required=True, type=PATH)
_out_option = click.option("--out", required=True, type=PATH, help="The JSONL file to write.")
_annotator_option = click.option(
    "--annotator",
    "annotators",
    multiple=True,
    metavar="MODEL",
    help="Give two, for what the rules cannot prove.",
)
_seed_option = click.option("--seed", default=0, show_default=True, help="For the random choices.")


def read_verifier(options: dict[str, Any]) -> VerifierSettings | None:
    own = {name: options[f"verifier_{name}"] for name in ("template", "max_tokens")}
    reward = {name: options.get(name) for name in ("mode", "weight")}
    if not options["verifier"]:
        if any(own.values()) or reward["weight"] is not None or reward["mode"] not in (None, "addon"):
            raise click.UsageError("these options need a --verifier")
        return None
    return build(VerifierSettings, {"model": options["verifier"], **own, **reward})


@click.command()
@_pairs_argument
@verifier_options
@reward_options
@workers_option
@json_option
def check(files: tuple[Path, ...], workers: int | None, as_json: bool, **options: Any) -> None:
    """Decide whether each answer is its gold answer.

    PAIRS are JSONL or CSV with `gold`, `answer` and optionally `question`, or - for standard input.

    Example: sequent check pairs.csv --json
    """
    from sequent_prover.verifier.judge import reward
    from sequent_prover.verifier.pairs import read_pairs
    from sequent_prover.verifier.scoring import check_pairs
    from sequent_runtime.tasks import run

    settings = read_verifier(options)

    def take(each: "Checked") -> None:
        by_model = each.verdict.outcome == "undecided" and each.judgement
        decided_by = "model" if by_model else each.verdict.decided_by
        if not as_json:
            outcome = (
                "ungraded"
                if each.ungraded
                else "equivalent"
                if each.accepted
                else "different"
                if by_model
                else each.verdict.outcome
            )
            print_text(f"{outcome:10} {decided_by:11} {each.pair.gold[:60]!r} and {each.pair.answer[:60]!r}")
            return
        line = {"id": each.pair.id} if each.pair.id else {}
        judged = {
            "judgement": each.judgement,
            "reward": None if each.ungraded else reward(each.verdict, each.judgement, settings),
        }
        found = {
            "equivalent": None if each.ungraded else each.accepted,
            "decided_by": decided_by,
            "rules": each.verdict.outcome,
        }
        print_json({**line, **found, **(judged if settings else {})})

    run(check_pairs(read_pairs(files), take, settings, workers=workers))


@click.group()
def verifier() -> None:
    """Make data for a verifier model, score one, and audit false negatives.

    Example: sequent verifier audit runs/first
    """


@verifier.command()
@click.argument("runs", nargs=-1, required=True, type=PATH)
@_out_option
def collect(runs: tuple[Path, ...], out: Path) -> None:
    """Gather the answers that the rules did not accept.

    Example: sequent verifier collect runs/first --out rejected.jsonl
    """
    from sequent_prover.runs import find_runs
    from sequent_prover.verifier import dataset
    from sequent_prover.verifier.pairs import refuse_to_overwrite, write_pairs

    refuse_to_overwrite(out)
    write_pairs(out, pairs := dataset.collect([file for run in find_runs(runs) for file in run.files]))
    print_text(f"{out}: {len(pairs)} pairs")


@verifier.command()
@_pairs_argument
@_out_option
@_annotator_option
def label(files: tuple[Path, ...], out: Path, annotators: tuple[str, ...]) -> None:
    """Label pairs by the rules, and the rest by two models. An answer is right only if both say so.

    Example: sequent verifier label rejected.jsonl --out labelled.jsonl
    """
    from sequent_prover.verifier import dataset
    from sequent_prover.verifier.pairs import read_pairs, refuse_to_overwrite, write_pairs
    from sequent_runtime.tasks import run

    refuse_to_overwrite(out)
    write_pairs(out, pairs := run(dataset.label(read_pairs(files), dataset.Helpers(annotators, out))))
    labels, disputed = (
        Counter(pair.equivalent for pair in pairs),
        sum(pair.labelled_by == dataset.DISPUTED for pair in pairs),
    )
    print_text(
        f"{out}: {labels[True]} right, {labels[False] - disputed} wrong, "
        f"{disputed} disputed, {labels[None]} unlabelled"
    )


@verifier.command()
@problem_options
@_out_option
@click.option("--writer", metavar="MODEL", help="A model that writes more, beside our own rewrites.")
@_annotator_option
@_seed_option
def synthesize(out: Path, writer: str | None, annotators: tuple[str, ...], seed: int, **options: Any) -> None:
    """Rewrite problems' gold answers, make near misses, and keep those that a recheck confirms.

    Example: sequent verifier synthesize generated:real:train:50 --out synthetic.jsonl
    """
    from sequent_prover.verifier import dataset
    from sequent_prover.verifier.pairs import refuse_to_overwrite, write_pairs
    from sequent_runtime.tasks import run

    refuse_to_overwrite(out)
    pairs, dropped = run(
        dataset.synthesise(load_input(options), writer, dataset.Helpers(annotators, out), seed)
    )
    write_pairs(out, pairs)
    right = sum(bool(pair.equivalent) for pair in pairs)
    print_text(
        f"{out}: {right} rewrites and {len(pairs) - right} near misses. The recheck left out {dropped}"
    )


@verifier.command()
@_pairs_argument
@click.option("--out", required=True, type=PATH, help="The folder for train.jsonl and test.jsonl.")
@click.option(
    "--test", type=click.FloatRange(0, 1), default=0.1, show_default=True, help="The share of questions."
)
@_seed_option
def split(files: tuple[Path, ...], out: Path, test: float, seed: int) -> None:
    """Balance right and wrong, and split by question.

    Example: sequent verifier split labelled.jsonl synthetic.jsonl --out data/verifier
    """
    from sequent_prover.verifier import dataset
    from sequent_prover.verifier.pairs import read_pairs, refuse_to_overwrite, write_pairs

    sides, left_out = dataset.split(read_pairs(files), test, seed)
    refuse_to_overwrite(*(out / f"{name}.jsonl" for name in sides))
    for name, pairs in sides.items():
        write_pairs(out / f"{name}.jsonl", pairs)
    reasons = counted(left_out.items())
    print_text(
        f"{out}: {len(sides['train'])} to train on and {len(sides['test'])} to test. Left out: {reasons}"
    )


@verifier.command()
@_pairs_argument
@verifier_options
@json_option
def score(files: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Recall and false positives on labelled pairs, for the rules and for a verifier.

    Example: sequent verifier score data/verifier/test.jsonl
    """
    from sequent_prover.evaluation.layout import side_by_side
    from sequent_prover.verifier.pairs import read_pairs
    from sequent_prover.verifier.scoring import check_pairs, score_checkers
    from sequent_runtime.tasks import run

    results: list[Checked] = []
    run(
        check_pairs(read_pairs(files, labelled=True), results.append, read_verifier(options), ask_always=True)
    )
    scores, right = score_checkers(results), sum(bool(each.pair.equivalent) for each in results)
    title = f"{right} right and {len(results) - right} wrong answers, with 95% intervals"
    print_json(scores) if as_json else print_tables(
        [side_by_side(title, scores, ["recall", "false_positives", "unreadable_replies"])]
    )


@verifier.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH)
@verifier_options
@click.option("--select", type=PATH, help="Write the hard-to-verify prompts to this JSONL file, as problems.")
@click.option(
    "--most-solved", type=click.FloatRange(0, 1), default=0.5, show_default=True, help="For --select."
)
@json_option
def audit(
    inputs: tuple[Path, ...], select: Path | None, most_solved: float, as_json: bool, **options: Any
) -> None:
    """Find the right answers that checkers reject, and what that costs in training signal.

    INPUTS are runs' folders, or files of pairs.

    Example: sequent verifier audit runs/first --select hard.jsonl
    """
    from sequent_prover.verifier.audit import audit_tables
    from sequent_prover.verifier.survey import audit_inputs
    from sequent_runtime.tasks import run

    result = run(audit_inputs(inputs, read_verifier(options), select, most_solved))
    print_json(result) if as_json else print_tables(audit_tables(result))
