"""`sequent curate` and `sequent eval`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sequent_prover.cli.common import PATH, json_option, print_json, print_table, print_text
from sequent_runtime.errors import UserError

if TYPE_CHECKING:
    from sequent_prover.evaluation import Scores


@click.command()
@click.argument("runs", nargs=-1, required=True, type=PATH)
@click.option(
    "--out", required=True, type=PATH, help="The folder for sft.jsonl, dpo.jsonl and left_out.jsonl."
)
@json_option
def curate(runs: tuple[Path, ...], out: Path, as_json: bool) -> None:
    """Turn runs into SFT rows and DPO pairs.

    Example: sequent curate runs/first --out data/first
    """
    from sequent_prover import curation

    counts = curation.curate(runs, out)
    if as_json:
        print_json(counts)
        return
    left_out = ", ".join(f"{count} {reason}" for reason, count in counts.left_out.items()) or "none"
    made = f"{counts.sft_rows} SFT rows and {counts.dpo_pairs} DPO pairs"
    print_text(f"{out}: {made} from {counts.trajectories} trajectories")
    print_text(f"Left out of SFT: {left_out}")


@click.command("eval")
@click.argument("paths", metavar="RUN [OTHER]", nargs=-1, required=True, type=PATH)
@click.option("--first-samples", is_flag=True, help="Of a run made with --gold, score what is unbiased.")
@json_option
def evaluate(paths: tuple[Path, ...], first_samples: bool, as_json: bool) -> None:
    """Score a run, or compare two on the problems that they share.

    The shards of one run count as that run. Name them all, or the folder that holds them.

    Example: sequent eval runs/first --json
    """
    from sequent_prover import evaluation
    from sequent_prover.runs import find_runs

    runs = find_runs(paths)
    if len(runs) > 2:
        raise UserError(f"these are {len(runs)} runs, not one or two: {', '.join(run.name for run in runs)}")
    report = evaluation.evaluate(*runs, first_samples=first_samples)
    if as_json:
        print_json(report)
        return
    if report.other and report.difference:
        first, second = (f"{number}. {run.name}" for number, run in enumerate(runs, 1))
        print_scores({first: report.overall, second: report.other.overall, "2 less 1": report.difference})
    else:
        print_scores(
            {"(overall)": report.overall, **(report.benchmarks if len(report.benchmarks) > 1 else {})}
        )
    for run, each in zip(runs, (report, report.other), strict=False):
        if each:
            tiers = ", ".join(f"{count} {tier}" for tier, count in each.tiers.items())
            episodes = f"{each.episodes} episodes ({tiers}), {each.missing} missing"
            print_text(f"{run.name}: {each.problems} problems, {episodes}")


def print_scores(groups: Mapping[str, "Scores"]) -> None:
    """Each group's avg@k, and its pass@k and pass^k at the largest k that it has."""
    rows = []
    for group, scores in groups.items():
        for name in {name.rstrip("0123456789"): name for name in scores}.values():
            score = scores[name]
            interval = f"{score.low:.1%} to {score.high:.1%}"
            rows.append([group, name, f"{score.value:.1%}", interval, str(score.problems)])
            group = ""
    print_table(["", "metric", "value", "95% interval", "problems"], rows)
